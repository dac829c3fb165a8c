// Usage: orc-lazy jitlink|rtdyld MODULE
// Runs the module's entry(). Each function is compiled when it is first called, on another thread.
#include <perfloom/orc.hpp>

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
    builder.setNumCompileThreads(2);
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
