// Serves a controller on standard input and output. Of perfloom it links libperfloom-jit alone.
#include <perfloom/orc.hpp>

#include <unistd.h>

#include <llvm/Config/llvm-config.h>
#include <llvm/ExecutionEngine/Orc/TargetProcess/SimpleExecutorMemoryManager.h>
#include <llvm/ExecutionEngine/Orc/TargetProcess/SimpleRemoteEPCServer.h>
#if LLVM_VERSION_MAJOR >= 22
#include <llvm/ExecutionEngine/Orc/TargetProcess/DefaultHostBootstrapValues.h>
#endif

#include "common.hpp"

using namespace llvm;
using namespace llvm::orc;

// The connection has its own thread. This hands its calls to the main thread, where a program that
// embeds an executor usually wants generated code to run.
class MainThread : public SimpleRemoteEPCServer::Dispatcher
{
public:
    void dispatch(unique_function<void()> work) override
    {
        std::lock_guard<std::mutex> lock(mutex);
        queue.push_back(std::move(work));
        changed.notify_one();
    }

    void shutdown() override
    {
        dispatch(nullptr);
    }

    // Empty when the controller has gone.
    unique_function<void()> next()
    {
        std::unique_lock<std::mutex> lock(mutex);
        changed.wait(lock, [&] { return !queue.empty(); });
        unique_function<void()> work = std::move(queue.front());
        queue.erase(queue.begin());
        return work;
    }

private:
    std::mutex mutex;
    std::condition_variable changed;
    std::vector<unique_function<void()>> queue;
};

int main()
{
    auto dispatcher = std::make_unique<MainThread>();
    MainThread &calls = *dispatcher;
    auto setUp = [&](SimpleRemoteEPCServer::Setup &setup) -> Error {
        setup.setDispatcher(std::move(dispatcher));
        setup.bootstrapSymbols() = SimpleRemoteEPCServer::defaultBootstrapSymbols();
#if LLVM_VERSION_MAJOR >= 22
        addDefaultBootstrapValuesForHostProcess(setup.bootstrapMap(), setup.bootstrapSymbols());
#endif
        setup.services().push_back(std::make_unique<rt_bootstrap::SimpleExecutorMemoryManager>());

        perfloom::Profiler::fromEnvironment().addBootstrapSymbols(setup.bootstrapSymbols());

        return Error::success();
    };
    auto server = check(SimpleRemoteEPCServer::Create<FDSimpleRemoteEPCTransport>(
        setUp, STDIN_FILENO, STDOUT_FILENO));
    while (unique_function<void()> work = calls.next())
        work();
    check(server->waitForDisconnect());
}
