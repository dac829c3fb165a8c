// Usage: controller EXECUTOR MODULE
// Compiles the module here, and runs its entry() in the executor, over two pipes.
#include <perfloom/orc.hpp>

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <llvm/ExecutionEngine/Orc/SimpleRemoteEPC.h>

#include "common.hpp"

using namespace llvm;
using namespace llvm::orc;

static std::unique_ptr<SimpleRemoteEPC> startExecutor(const char *path)
{
    int calls[2], answers[2];
    if (pipe2(calls, O_CLOEXEC) != 0 || pipe2(answers, O_CLOEXEC) != 0)
        check(errorCodeToError(errnoAsErrorCode()));
    if (fork() == 0) {
        dup2(calls[0], STDIN_FILENO);
        dup2(answers[1], STDOUT_FILENO);
        execl(path, path, nullptr);
        perror(path);
        _exit(1);
    }
    close(calls[0]);
    close(answers[1]);
    return check(SimpleRemoteEPC::Create<FDSimpleRemoteEPCTransport>(
        std::make_unique<DynamicThreadPoolTaskDispatcher>(std::nullopt), SimpleRemoteEPC::Setup(),
        answers[0], calls[1]));
}

static int runRemotely(const char *executor, const char *module)
{
    auto engine = check(LLJITBuilder().setExecutorProcessControl(startExecutor(executor)).create());

    check(perfloom::attach(*engine));

    check(engine->addIRModule(readModule(module)));
    ExecutorAddr entry = check(engine->lookup("entry"));
    return check(
        engine->getExecutionSession().getExecutorProcessControl().runAsVoidFunction(entry));
}

int main(int count, char **arguments)
{
    if (count != 3) {
        errs() << "usage: controller EXECUTOR MODULE\n";
        return 2;
    }
    initializeTarget();
    int status = runRemotely(arguments[1], arguments[2]);
    wait(nullptr);
    return status;
}
