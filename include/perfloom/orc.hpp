// Connects LLVM's JITs (19 to 22) to profilers. docs/llvm-jits.md is the guide.
//
//     llvm::cantFail(perfloom::attach(*lljit));
//
// Link libperfloom-object and libperfloom-jit. An executor, which calls only
// Profiler::addBootstrapSymbols(), needs libperfloom-jit alone.
#ifndef PERFLOOM_ORC_HPP
#define PERFLOOM_ORC_HPP

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include <llvm/ExecutionEngine/JITEventListener.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>
#include <llvm/ExecutionEngine/Orc/RTDyldObjectLinkingLayer.h>
#include <llvm/ExecutionEngine/SectionMemoryManager.h>

#include <perfloom/object.h>

namespace perfloom
{

// Takes whatever goes wrong with profiling, on any thread. Compilation goes on regardless.
using ProblemHandler = std::function<void(const char *message)>;

inline void printProblem(const char *message)
{
    llvm::errs() << "perfloom: " << message << '\n';
}

namespace detail
{

// A controller and an executor of different versions meet through these, so they never change.
constexpr const char *applySymbol = "perfloom_apply_batch_1";
constexpr const char *profilerSymbol = "perfloom_profiler_1";
using ApplyArguments = llvm::orc::shared::SPSArgList<llvm::orc::shared::SPSExecutorAddr,
                                                     llvm::orc::shared::SPSSequence<char>>;
using ApplySignature = llvm::orc::shared::SPSError(llvm::orc::shared::SPSExecutorAddr,
                                                   llvm::orc::shared::SPSSequence<char>);

inline perfloom_object *load(perfloom_jit *jit, llvm::StringRef bytes,
                             llvm::ArrayRef<perfloom_object_section> sections,
                             const ProblemHandler &report)
{
    perfloom_object_image image{};
    image.struct_size = sizeof image;
    image.bytes = bytes.data();
    image.size = bytes.size();
    image.sections = sections.data();
    image.section_count = sections.size();
    perfloom_object *object = nullptr;
    perfloom_error error;
    if (perfloom_object_load(jit, &image, &object, &error))
        report(error.message);
    else if (const char *warning = perfloom_object_warning(object))
        report(warning);
    return object;
}

inline void unload(perfloom_jit *jit, perfloom_object *object, const ProblemHandler &report)
{
    perfloom_error error;
    if (perfloom_object_free(jit, object, &error))
        report(error.message);
}

// Each object becomes two batches that travel with its memory. The process that runs the code
// applies one after it has protected the pages, and the other before it frees them.
class Plugin : public llvm::orc::ObjectLinkingLayer::Plugin
{
public:
    Plugin(llvm::orc::ExecutorAddr apply, llvm::orc::ExecutorAddr profiler, ProblemHandler report)
        : apply(apply), profiler(profiler), report(std::move(report))
    {
    }

    // No other hook sees the object itself. The linker keeps it until the link is done.
    void notifyMaterializing(llvm::orc::MaterializationResponsibility &responsibility,
                             llvm::jitlink::LinkGraph &graph, llvm::jitlink::JITLinkContext &,
                             llvm::MemoryBufferRef object) override
    {
        Link link;
        link.object = object.getBuffer();
        for (const llvm::jitlink::Block *block : graph.blocks()) {
            if (!isCode(*block))
                continue;
            uint64_t offset = reinterpret_cast<uintptr_t>(block->getContent().data()) -
                              reinterpret_cast<uintptr_t>(link.object.data());
            if (offset < link.object.size())
                link.offsets[block] = offset;
        }
        std::lock_guard<std::mutex> lock(mutex);
        if (!link.offsets.empty())
            starting[&responsibility] = std::move(link);
    }

    void modifyPassConfig(llvm::orc::MaterializationResponsibility &responsibility,
                          llvm::jitlink::LinkGraph &,
                          llvm::jitlink::PassConfiguration &passes) override
    {
        std::lock_guard<std::mutex> lock(mutex);
        auto found = starting.extract(&responsibility);
        if (!found)
            return;
        passes.PostFixupPasses.push_back(
            [this, link = std::move(found.mapped())](llvm::jitlink::LinkGraph &graph) {
                describe(link, graph);
                return llvm::Error::success();
            });
    }

    llvm::Error notifyFailed(llvm::orc::MaterializationResponsibility &responsibility) override
    {
        std::lock_guard<std::mutex> lock(mutex);
        starting.erase(&responsibility);
        return llvm::Error::success();
    }

    llvm::Error notifyRemovingResources(llvm::orc::JITDylib &, llvm::orc::ResourceKey) override
    {
        return llvm::Error::success();
    }

    void notifyTransferringResources(llvm::orc::JITDylib &, llvm::orc::ResourceKey,
                                     llvm::orc::ResourceKey) override
    {
    }

private:
    struct Link {
        llvm::StringRef object;
        llvm::DenseMap<const llvm::jitlink::Block *, uint64_t> offsets; // one block is one section
    };

    static bool isCode(const llvm::jitlink::Block &block)
    {
        int protection = static_cast<int>(block.getSection().getMemProt());
        return (protection & static_cast<int>(llvm::orc::MemProt::Exec)) && block.getSize() &&
               !block.isZeroFill();
    }

    // Pages are protected whole, so the rest of a link's last page holds no other link's code.
    static std::vector<perfloom_object_section> place(const Link &link,
                                                      llvm::jitlink::LinkGraph &graph)
    {
        const uint64_t smallestPage = 4096;
        std::map<uint64_t, const llvm::jitlink::Block *, std::greater<>> blocks;
        for (const llvm::jitlink::Block *block : graph.blocks())
            if (isCode(*block))
                blocks[block->getAddress().getValue()] = block;
        std::vector<perfloom_object_section> sections;
        uint64_t next = UINT64_MAX;
        for (auto [address, block] : blocks) {
            uint64_t end = address + block->getSize();
            uint64_t room = std::min(next, llvm::alignTo(end, smallestPage)) - end;
            if (auto offset = link.offsets.find(block); offset != link.offsets.end())
                sections.push_back(
                    {offset->second, address, room, block->getContent().data(), block->getSize()});
            next = address;
        }
        std::sort(sections.begin(), sections.end(),
                  [](const auto &a, const auto &b) { return a.file_offset < b.file_offset; });
        return sections;
    }

    // Gives the executor's call for whatever `fill` puts in a batch.
    template <typename Fill> llvm::orc::shared::WrapperFunctionCall call(Fill fill)
    {
        perfloom_jit *batch;
        perfloom_error error;
        if (perfloom_jit_batch_open(&batch, &error))
            report(error.message);
        fill(batch);
        size_t size;
        const char *bytes = static_cast<const char *>(perfloom_jit_batch_bytes(batch, &size));
        auto result = llvm::cantFail(llvm::orc::shared::WrapperFunctionCall::Create<ApplyArguments>(
            apply, profiler, llvm::ArrayRef<char>(bytes, size)));
        perfloom_jit_close(batch);
        return result;
    }

    void describe(const Link &link, llvm::jitlink::LinkGraph &graph)
    {
        std::vector<perfloom_object_section> sections = place(link, graph);
        if (sections.empty())
            return;
        perfloom_object *object = nullptr;
        auto loading =
            call([&](perfloom_jit *batch) { object = load(batch, link.object, sections, report); });
        auto unloading = call([&](perfloom_jit *batch) { unload(batch, object, report); });
        graph.allocActions().push_back({std::move(loading), std::move(unloading)});
    }

    const llvm::orc::ExecutorAddr apply, profiler;
    const ProblemHandler report;
    std::mutex mutex;
    std::map<const llvm::orc::MaterializationResponsibility *, Link> starting;
};

} // namespace detail

// For RuntimeDyld, under ORC or MCJIT. It must outlive the engine.
class Listener : public llvm::JITEventListener
{
public:
    explicit Listener(perfloom_jit *jit, ProblemHandler report = printProblem)
        : jit(jit), report(std::move(report))
    {
    }

    ~Listener() override
    {
        for (auto [key, object] : loaded)
            perfloom_object_free(nullptr, object, nullptr);
    }

    // MCJIT tells its listeners of an object before it has relocated and protected it. With this
    // memory manager the records wait until it has. A listener then serves that one engine.
    template <typename Base = llvm::SectionMemoryManager, typename... Arguments>
    std::unique_ptr<Base> makeMemoryManager(Arguments &&...arguments)
    {
        struct Manager : Base {
            using Base::Base;
            bool finalizeMemory(std::string *message = nullptr) override
            {
                bool failed = Base::finalizeMemory(message);
                listener->describeWaiting();
                return failed;
            }
            Listener *listener = nullptr;
        };
        auto manager = std::make_unique<Manager>(std::forward<Arguments>(arguments)...);
        manager->listener = this;
        waitsForProtection = true;
        return manager;
    }

    void notifyObjectLoaded(ObjectKey key, const llvm::object::ObjectFile &object,
                            const llvm::RuntimeDyld::LoadedObjectInfo &placement) override
    {
        Placed placed = jit ? placement.getObjectForDebug(object) : Placed();
        if (!placed.getBinary())
            return;
        if (!waitsForProtection)
            return describe(key, placed);
        std::lock_guard<std::mutex> lock(mutex);
        waiting[key] = std::move(placed);
    }

    void notifyFreeingObject(ObjectKey key) override
    {
        std::lock_guard<std::mutex> lock(mutex);
        waiting.erase(key);
        if (auto found = loaded.extract(key))
            detail::unload(jit, found.mapped(), report);
    }

private:
    using Placed = llvm::object::OwningBinary<llvm::object::ObjectFile>;

    void describe(ObjectKey key, const Placed &placed)
    {
        perfloom_object *object = detail::load(jit, placed.getBinary()->getData(), {}, report);
        std::lock_guard<std::mutex> lock(mutex);
        loaded.emplace(key, object);
    }

    void describeWaiting()
    {
        std::map<ObjectKey, Placed> ready;
        {
            std::lock_guard<std::mutex> lock(mutex);
            ready.swap(waiting);
        }
        for (const auto &[key, placed] : ready)
            describe(key, placed);
    }

    perfloom_jit *const jit;
    const ProblemHandler report;
    bool waitsForProtection = false;
    std::mutex mutex;
    std::map<ObjectKey, Placed> waiting;
    std::map<ObjectKey, perfloom_object *> loaded;
};

// The profiling of one process. It must outlive every JIT that it is attached to.
class Profiler
{
public:
    // Borrows the handle, which may be null.
    explicit Profiler(perfloom_jit *jit, ProblemHandler report = printProblem)
        : jit(jit), report(std::move(report))
    {
    }

    // On or off as PERFLOOM_JIT says. It lasts until the process ends.
    static Profiler &fromEnvironment()
    {
        static Profiler *const profiler = [] {
            perfloom_jit_options options{};
            options.struct_size = sizeof options;
            options.output = PERFLOOM_JIT_FROM_ENVIRONMENT;
            perfloom_jit *opened;
            perfloom_error error;
            if (perfloom_jit_open(&options, &opened, &error))
                printProblem(error.message);
            return new Profiler(opened);
        }();
        return *profiler;
    }

    // For the C calls, and for a Listener.
    perfloom_jit *handle() const
    {
        return jit;
    }

    // Call these before adding code. Where profiling is off they add nothing to the JIT.
    llvm::Error attach(llvm::orc::LLJIT &engine)
    {
        llvm::orc::ObjectLayer *layer = &engine.getObjLinkingLayer();
        if (auto *linker = llvm::dyn_cast<llvm::orc::ObjectLinkingLayer>(layer))
            return attach(*linker);
        if (auto *linker = llvm::dyn_cast<llvm::orc::RTDyldObjectLinkingLayer>(layer))
            return attach(*linker);
        return failure("the JIT's linking layer is neither JITLink's nor RuntimeDyld's");
    }

    // If the code runs in another process, that one's Profiler says whether profiling is on.
    llvm::Error attach(llvm::orc::ObjectLinkingLayer &layer)
    {
        auto &control = layer.getExecutionSession().getExecutorProcessControl();
        llvm::StringMap<llvm::orc::ExecutorAddr> own;
        addBootstrapSymbols(own);
        const auto &symbols = isThisProcess(control) ? own : control.getBootstrapSymbolsMap();
        if (!symbols.count(detail::applySymbol))
            return failure("the executor has not called perfloom::Profiler::addBootstrapSymbols");
        if (llvm::orc::ExecutorAddr profiler = symbols.lookup(detail::profilerSymbol))
            layer.addPlugin(std::make_shared<detail::Plugin>(symbols.lookup(detail::applySymbol),
                                                             profiler, report));
        return llvm::Error::success();
    }

    llvm::Error attach(llvm::orc::RTDyldObjectLinkingLayer &layer)
    {
        if (!isThisProcess(layer.getExecutionSession().getExecutorProcessControl()))
            return failure("code that runs in another process must be linked by JITLink");
        if (!jit)
            return llvm::Error::success();
        std::call_once(listenerMade, [&] { listener = std::make_unique<Listener>(jit, report); });
        layer.registerJITEventListener(*listener);
        return llvm::Error::success();
    }

    // In an executor: pass SimpleRemoteEPCServer::Setup::bootstrapSymbols().
    void addBootstrapSymbols(llvm::StringMap<llvm::orc::ExecutorAddr> &symbols)
    {
        symbols[detail::applySymbol] = llvm::orc::ExecutorAddr::fromPtr(&applyBatch);
        symbols[detail::profilerSymbol] = llvm::orc::ExecutorAddr::fromPtr(jit ? this : nullptr);
    }

private:
    using WrapperResult = decltype(llvm::orc::shared::WrapperFunction<void()>::handle(
                                       nullptr, 0, std::declval<void (*)()>())
                                       .release());

    static llvm::Error failure(const char *message)
    {
        return llvm::createStringError(llvm::inconvertibleErrorCode(), "perfloom: %s", message);
    }

    // Only SelfExecutorProcessControl names itself as the context of calls from JIT code.
    static bool isThisProcess(llvm::orc::ExecutorProcessControl &control)
    {
        return control.getJITDispatchInfo().JITDispatchContext ==
               llvm::orc::ExecutorAddr::fromPtr(&control);
    }

    static WrapperResult applyBatch(const char *arguments, size_t size)
    {
        auto apply = [](llvm::orc::ExecutorAddr address,
                        llvm::ArrayRef<char> batch) -> llvm::Error {
            const Profiler &self = *address.toPtr<Profiler *>();
            perfloom_error error;
            if (perfloom_jit_batch_apply(self.jit, batch.data(), batch.size(), &error))
                self.report(error.message);
            return llvm::Error::success();
        };
        return llvm::orc::shared::WrapperFunction<detail::ApplySignature>::handle(arguments, size,
                                                                                  apply)
            .release();
    }

    perfloom_jit *const jit;
    const ProblemHandler report;
    std::once_flag listenerMade;
    std::unique_ptr<llvm::JITEventListener> listener;
};

// Profiles an LLJIT or a linking layer when PERFLOOM_JIT asks for it.
template <typename Target> llvm::Error attach(Target &target)
{
    return Profiler::fromEnvironment().attach(target);
}

} // namespace perfloom

#endif
