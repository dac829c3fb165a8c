/* Usage: orc-from-c jitlink|rtdyld MODULE
 * Runs the module's entry() with LLVM's C API alone. LLVM registers each object for debuggers, and
 * libperfloom-object takes them from that list. */
#include <err.h>
#include <stdbool.h>
#include <string.h>

#include <llvm-c/Core.h>
#include <llvm-c/ExecutionEngine.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/LLJITUtils.h>
#include <llvm-c/OrcEE.h>
#include <llvm/Config/llvm-config.h>

#include <perfloom/object.h>

static void check(LLVMErrorRef error)
{
    if (error)
        errx(1, "%s", LLVMGetErrorMessage(error));
}

/* A profile is not worth failing for. */
static void report(int failure, const struct perfloom_error *error)
{
    if (failure)
        warnx("%s", error->message);
}

static LLVMOrcThreadSafeModuleRef read_module(const char *path)
{
#if LLVM_VERSION_MAJOR >= 21
    LLVMContextRef context = LLVMContextCreate();
    LLVMOrcThreadSafeContextRef owner = LLVMOrcCreateNewThreadSafeContextFromLLVMContext(context);
#else
    LLVMOrcThreadSafeContextRef owner = LLVMOrcCreateNewThreadSafeContext();
    LLVMContextRef context = LLVMOrcThreadSafeContextGetContext(owner);
#endif
    LLVMMemoryBufferRef buffer;
    LLVMModuleRef module;
    char *message;
    if (LLVMCreateMemoryBufferWithContentsOfFile(path, &buffer, &message) ||
        LLVMParseIRInContext(context, buffer, &module, &message))
        errx(1, "%s: %s", path, message);
    LLVMOrcThreadSafeModuleRef result = LLVMOrcCreateNewThreadSafeModule(module, owner);
    LLVMOrcDisposeThreadSafeContext(owner);
    return result;
}

static LLVMOrcObjectLayerRef create_rtdyld(void *context, LLVMOrcExecutionSessionRef session,
                                           const char *triple)
{
    (void)context, (void)triple;
    LLVMOrcObjectLayerRef layer =
        LLVMOrcCreateRTDyldObjectLinkingLayerWithSectionMemoryManager(session);
    LLVMOrcRTDyldObjectLinkingLayerRegisterJITEventListener(layer,
                                                            LLVMCreateGDBRegistrationListener());
    return layer;
}

static LLVMOrcLLJITRef create_engine(bool uses_rtdyld)
{
    LLVMInitializeNativeTarget();
    LLVMInitializeNativeAsmPrinter();
    LLVMOrcLLJITBuilderRef builder = LLVMOrcCreateLLJITBuilder();
    if (uses_rtdyld)
        LLVMOrcLLJITBuilderSetObjectLinkingLayerCreator(builder, create_rtdyld, NULL);
    LLVMOrcLLJITRef engine;
    check(LLVMOrcCreateLLJIT(&engine, builder));
    if (!uses_rtdyld)
        check(LLVMOrcLLJITEnableDebugSupport(engine));
    return engine;
}

int main(int count, char **arguments)
{
    if (count != 3)
        errx(2, "usage: orc-from-c jitlink|rtdyld MODULE");
    struct perfloom_jit_options options = {
        .struct_size = sizeof options,
        .output = PERFLOOM_JIT_FROM_ENVIRONMENT,
    };
    struct perfloom_jit *jit;
    struct perfloom_gdb_list *list;
    struct perfloom_error error;
    report(perfloom_jit_open(&options, &jit, &error), &error);
    report(perfloom_gdb_list_open(jit, NULL, &list, &error), &error);

    LLVMOrcLLJITRef engine = create_engine(strcmp(arguments[1], "rtdyld") == 0);
    check(LLVMOrcLLJITAddLLVMIRModule(engine, LLVMOrcLLJITGetMainJITDylib(engine),
                                      read_module(arguments[2])));
    LLVMOrcExecutorAddress entry;
    check(LLVMOrcLLJITLookup(engine, &entry, "entry"));

    /* The look-up has compiled the code, and nothing is compiling now. */
    report(perfloom_gdb_list_drain(list, &error), &error);
    int status = ((int (*)(void))entry)();

    check(LLVMOrcDisposeLLJIT(engine));
    report(perfloom_gdb_list_drain(list, &error), &error);
    perfloom_gdb_list_close(list);
    perfloom_jit_close(jit);
    return status;
}
