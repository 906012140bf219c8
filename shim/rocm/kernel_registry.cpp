#include "shim/rocm/kernel_registry.h"

#include "shim/interpose/fork_shield.h"
#include "shim/rocm/code_object.h"

namespace hipsentry {
namespace {

void note_layout(LayoutsByName& layouts, size_t hash, const Layout* layout) {
  const auto [entry, fresh] = layouts.try_emplace(hash, layout);
  if (entry->second != layout) entry->second = nullptr;
}

}  // namespace

void KernelRegistry::learn_layouts(std::string_view code_object) {
  read_kernel_layouts(code_object, [&](std::string_view name, const Layout& layout) {
    const size_t hash = std::hash<std::string_view>{}(name);
    const Layout* kept = store_.keep(layout);
    if (LayoutCollector* collector = LayoutCollector::current) note_layout(collector->found, hash, kept);
    const CallLock lock;
    note_layout(layouts_, hash, kept);
  });
}

std::optional<KnownKernel> KernelRegistry::find(const void* handle) const {
  const CallLock lock;
  const auto found = kernels_.find(handle);
  return found != kernels_.end() ? std::optional(found->second.kernel) : std::nullopt;
}

KnownKernel KernelRegistry::by_name(size_t name) const {
  KnownKernel kernel{.id = lookups_.find_kernel(name)};
  const CallLock lock;
  if (const auto found = layouts_.find(name); found != layouts_.end() && found->second != nullptr)
    kernel.layout = *found->second;
  return kernel;
}

KnownKernel KernelRegistry::of_stub(const HipFunctions& hip, const void* stub) {
  const std::optional<KnownKernel> known = find(stub);
  return known ? *known : learn_stub(hip, stub);
}

KnownKernel KernelRegistry::learn_stub(const HipFunctions& hip, const void* stub) {
  if (stub == nullptr || hip.name_of_stub == nullptr) return {};
  LayoutCollector loaded;
  const char* name = hip.name_of_stub(stub, nullptr);
  if (name == nullptr) return {};
  // Code is loaded inside its first launch, which is too late to check that launch. This loads it now.
  alignas(8) std::array<char, 256> attributes{};
  if (hip.function_attributes(attributes.data(), stub) != kSuccess) return {};
  return add_function(stub, name, nullptr, loaded);
}

KnownKernel KernelRegistry::add_function(const void* function, const char* name, const void* module,
                                         LayoutCollector& loaded) {
  KnownKernel kernel = lookups_.kernel(name);
  const size_t hash = std::hash<std::string_view>{}(name);
  const CallLock lock;
  if (module != nullptr) modules_[module].merge(loaded.found);
  const LayoutsByName& own = module != nullptr ? modules_[module] : loaded.found;
  const LayoutsByName& source = own.contains(hash) ? own : layouts_;
  if (const auto found = source.find(hash); found != source.end() && found->second != nullptr)
    kernel.layout = *found->second;
  kernels_[function] = {kernel, module};
  has_stubs_ |= module == nullptr;
  return kernel;
}

void KernelRegistry::add_alias(const void* function, const KnownKernel& kernel) {
  const CallLock lock;
  kernels_[function] = {kernel};
}

void KernelRegistry::add_module(const void* module, LayoutCollector& loaded) {
  const CallLock lock;
  modules_[module] = std::move(loaded.found);
}

void KernelRegistry::extend_module(const void* module, LayoutCollector& loaded) {
  const CallLock lock;
  modules_[module].merge(loaded.found);
}

void KernelRegistry::forget_module(const void* module) {
  const CallLock lock;
  if (modules_.erase(module) != 0) forget_kernels_of(module);
}

void KernelRegistry::forget_stubs() {
  const CallLock lock;
  if (std::exchange(has_stubs_, false)) forget_kernels_of(nullptr);
}

void KernelRegistry::forget_kernels_of(const void* module) {
  for (auto entry = kernels_.begin(); entry != kernels_.end();)
    entry = entry->second.module == module ? kernels_.erase(entry) : std::next(entry);
}

}  // namespace hipsentry
