// What the C++ examples share, none of it about profiling.
#pragma once

#include <llvm/ExecutionEngine/Orc/ThreadSafeModule.h>
#include <llvm/IRReader/IRReader.h>
#include <llvm/Support/SourceMgr.h>
#include <llvm/Support/TargetSelect.h>

inline llvm::ExitOnError check;

inline void initializeTarget()
{
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
}

inline std::unique_ptr<llvm::Module> readModule(const char *path, llvm::LLVMContext &context)
{
    llvm::SMDiagnostic diagnostic;
    auto module = llvm::parseIRFile(path, diagnostic, context);
    if (!module) {
        diagnostic.print(nullptr, llvm::errs());
        exit(1);
    }
    return module;
}

inline llvm::orc::ThreadSafeModule readModule(const char *path)
{
    auto context = std::make_unique<llvm::LLVMContext>();
    auto module = readModule(path, *context);
    return {std::move(module), std::move(context)};
}
