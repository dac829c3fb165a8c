// Usage: mcjit MODULE
// Runs the module's entry() with MCJIT.
#include <perfloom/orc.hpp>

#include <llvm/ExecutionEngine/MCJIT.h>

#include "common.hpp"

using namespace llvm;

int main(int count, char **arguments)
{
    if (count != 2) {
        errs() << "usage: mcjit MODULE\n";
        return 2;
    }
    initializeTarget();
    LLVMContext context;

    perfloom::Listener listener(perfloom::Profiler::fromEnvironment().handle());
    std::unique_ptr<ExecutionEngine> engine(EngineBuilder(readModule(arguments[1], context))
                                                .setMCJITMemoryManager(listener.makeMemoryManager())
                                                .create());
    if (!engine)
        return 1;
    engine->RegisterJITEventListener(&listener);

    return reinterpret_cast<int (*)()>(engine->getFunctionAddress("entry"))();
}
