#include "shim/hip/kernels.h"

namespace hipsentry {

/// By the hash of the kernel's name: libraries have many thousands, with long names.
using LayoutsByName = std::unordered_map<size_t, const Layout*>;

/// Gathers the layouts that this thread loads while it lives.
class LayoutCollector {
 public:
  LayoutCollector() { this_thread().layouts = this; }
  LayoutCollector(const LayoutCollector&) = delete;
  LayoutCollector& operator=(const LayoutCollector&) = delete;
  ~LayoutCollector() { this_thread().layouts = nullptr; }

  LayoutsByName found;
};

namespace {

/// Guarded by the CallLock.
struct KernelRegistry {
  struct Entry {
    KnownKernel kernel;
    const void* module = nullptr;  ///< Null for a kernel that the program was built with.
  };

  LayoutsByName layouts;
  std::unordered_map<const void*, LayoutsByName> modules;
  PointerMap<Entry> kernels;
  bool has_stubs = false;

  std::optional<KnownKernel> find(const void* handle) {
    const CallLock lock;
    const auto found = kernels.find(handle);
    return found != kernels.end() ? std::optional(found->second.kernel) : std::nullopt;
  }

  void forget_kernels_of(const void* module) {
    for (auto entry = kernels.begin(); entry != kernels.end();)
      entry = entry->second.module == module ? kernels.erase(entry) : std::next(entry);
  }

  KnownKernel add(const void* handle, const char* name, const void* module, LayoutsByName& just_loaded) {
    Recorder* recorder = Recorder::attached();
    KnownKernel kernel{.id = recorder != nullptr ? recorder->kernel(name) : KernelId{}};
    const size_t hash = std::hash<std::string_view>{}(name);
    const CallLock lock;
    if (module != nullptr) modules[module].merge(just_loaded);
    const LayoutsByName& own = module != nullptr ? modules[module] : just_loaded;
    const LayoutsByName& source = own.contains(hash) ? own : layouts;
    if (const auto found = source.find(hash); found != source.end() && found->second != nullptr)
      kernel.layout = *found->second;
    kernels[handle] = {kernel, module};
    has_stubs |= module == nullptr;
    return kernel;
  }
};

KernelRegistry& registry() { return immortal<KernelRegistry>(); }

void note_layout(LayoutsByName& layouts, size_t hash, const Layout* layout) {
  const auto [entry, fresh] = layouts.try_emplace(hash, layout);
  if (entry->second != layout) entry->second = nullptr;
}

}  // namespace

void learn_layouts(std::string_view code_object) {
  read_kernel_layouts(code_object, [](std::string_view name, const Layout& layout) {
    const size_t hash = std::hash<std::string_view>{}(name);
    const Layout* shared = shared_layout(layout);
    if (LayoutCollector* collector = this_thread().layouts) note_layout(collector->found, hash, shared);
    const CallLock lock;
    note_layout(registry().layouts, hash, shared);
  });
}

KnownKernel kernel_of_function(const void* function) { return registry().find(function).value_or(KnownKernel{}); }

[[gnu::cold, gnu::noinline]] static KnownKernel learn_stub(const HipCall& call, const void* stub) {
  const auto name_of_stub =
      reinterpret_cast<const char* (*)(const void*, void*)>(call.runtime().library().symbol("hipKernelNameRefByPtr"));
  if (stub == nullptr || name_of_stub == nullptr) return {};
  LayoutCollector collector;
  const char* name = name_of_stub(stub, nullptr);
  if (name == nullptr) return {};
  // Code is loaded inside its first launch, which is too late to check that launch. This loads it now.
  alignas(8) std::array<char, 256> attributes{};
  if (call.runtime().invoke("hipFuncGetAttributes", attributes.data(), stub) != Call::kSuccess) return {};
  return registry().add(stub, name, nullptr, collector.found);
}

KnownKernel kernel_of_stub(const HipCall& call, const void* stub) {
  const auto known = registry().find(stub);
  return known ? *known : learn_stub(call, stub);
}

int load_module(HipCall& call, void* const* module) {
  LayoutCollector collector;
  const int status = call.observe();
  if (status == Call::kSuccess) {
    const CallLock lock;
    registry().modules[*module] = std::move(collector.found);
  }
  return status;
}

int get_module_function(HipCall& call, void* const* function, const void* module, const char* name) {
  LayoutCollector collector;
  const int status = call.observe();
  if (status == Call::kSuccess) registry().add(*function, name, module, collector.found);
  return status;
}

int get_library_kernels(HipCall& call, std::span<void* const> kernels, const void* library) {
  LayoutCollector collector;
  const int status = call.observe();
  if (status != Call::kSuccess) return status;
  {
    const CallLock lock;
    registry().modules[library].merge(collector.found);
  }
  // Only HIP 7 has libraries, and there a call that succeeds leaves the last error alone.
  unsigned count = 0;
  if (!kernels.empty()) call.runtime().invoke("hipLibraryGetKernelCount", &count, library);
  for (const void* kernel : kernels.first(std::min<size_t>(count, kernels.size()))) {
    const char* name = nullptr;
    if (call.runtime().invoke("hipKernelGetName", &name, kernel) == Call::kSuccess)
      registry().add(kernel, name, library, collector.found);
  }
  return status;
}

int get_stub_function(HipCall& call, void* const* function, const void* stub) {
  const KnownKernel kernel = kernel_of_stub(call, stub);
  const int status = call.observe();
  if (status == Call::kSuccess) {
    const CallLock lock;
    registry().kernels[*function] = {kernel};
  }
  return status;
}

void forget_module(const void* module) {
  const CallLock lock;
  if (registry().modules.erase(module) != 0) registry().forget_kernels_of(module);
}

void forget_stubs() {
  const CallLock lock;
  if (std::exchange(registry().has_stubs, false)) registry().forget_kernels_of(nullptr);
}

}  // namespace hipsentry
