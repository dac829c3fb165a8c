// Usage: orc-lazy jitlink|rtdyld MODULE
// Runs the module's entry(). Each function is compiled on the thread that first calls it,
// and several threads can do so at once.
#include <perfloom/orc.hpp>

#if __has_include(<llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h>)
#include <llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h>
#endif

#include "common.hpp"

using namespace llvm;
using namespace llvm::orc;

int main(int count, char **arguments)
{
    if (count != 3) {
        errs() << "usage: orc-lazy jitlink|rtdyld MODULE\n";
        return 2;
    }
    initializeTarget();
    LLLazyJITBuilder builder;
    // With a pool of compile threads, LLVM 19 now and then runs code whose callee is not linked
    // yet.
    builder.setExecutorProcessControl(check(
        SelfExecutorProcessControl::Create(nullptr, std::make_unique<InPlaceTaskDispatcher>())));
    builder.setSupportConcurrentCompilation(true);
    if (StringRef(arguments[1]) == "rtdyld")
        builder.setObjectLinkingLayerCreator(
            [](ExecutionSession &session, auto &&...) -> Expected<std::unique_ptr<ObjectLayer>> {
                return std::make_unique<RTDyldObjectLinkingLayer>(
                    session, [](auto &&...) { return std::make_unique<SectionMemoryManager>(); });
            });
    auto engine = check(builder.create());

    check(perfloom::attach(*engine));

    check(engine->addLazyIRModule(readModule(arguments[2])));
    return check(engine->lookup("entry")).toPtr<int()>()();
}
