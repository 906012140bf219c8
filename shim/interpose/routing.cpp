#include "shim/interpose/routing.h"

#include <dlfcn.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <set>
#include <unordered_map>

#include "shim/interpose/fork_shield.h"
#include "shim/interpose/hook.h"
#include "tracer/base/text.h"
#include "tracer/system/keep_errno.h"

// The linker defines these around the section that lists the hooks.
extern "C" [[gnu::visibility("hidden")]] hipsentry::Hook* const first_hook[] __asm__("__start_hipsentry_hooks");
extern "C" [[gnu::visibility("hidden")]] hipsentry::Hook* const last_hook[] __asm__("__stop_hipsentry_hooks");

namespace hipsentry {

std::atomic<uint64_t> library_loads = 1;

namespace {

/// The object and all that it needs, breadth first, as the dynamic linker searches them.
std::vector<const LoadedObject*> search_list(const std::vector<LoadedObject>& objects, const LoadedObject& root) {
  std::vector<const LoadedObject*> list = {&root};
  for (size_t i = 0; i < list.size(); ++i) {
    for (const std::string_view needed : list[i]->needed()) {
      const auto found =
          std::find_if(objects.begin(), objects.end(), [&](const LoadedObject& one) { return one.answers_to(needed); });
      if (found != objects.end() && std::find(list.begin(), list.end(), &*found) == list.end()) list.push_back(&*found);
    }
  }
  return list;
}

/// The search list of the dlopen that brought the object in: that of the earliest object that needs it.
std::vector<const LoadedObject*> scope_of(const std::vector<LoadedObject>& objects, const LoadedObject& object) {
  for (const LoadedObject& root : objects) {
    auto list = search_list(objects, root);
    if (std::any_of(list.begin(), list.end(), [&](const LoadedObject* one) { return one->base() == object.base(); }))
      return list;
  }
  return {};
}

void* first_definition(const std::vector<const LoadedObject*>& scope, const char* symbol) {
  for (const LoadedObject* object : scope) {
    // The executable comes before the shim, so a definition there is no place to forward to.
    void* function = object->is_shim() || object->name().empty() ? nullptr : object->symbol(symbol);
    if (function != nullptr) return function;
  }
  return nullptr;
}

/// With two runtimes, one exported symbol cannot stand for both, so each caller gets stubs of its own.
void bind_callers(const std::vector<LoadedObject>& objects, std::set<uintptr_t>& bound) {
  for (const LoadedObject& object : objects) {
    if (object.is_shim() || !bound.insert(object.base()).second) continue;
    std::vector<const LoadedObject*> scope;
    object.rebind([&](const char* symbol, void* current) -> void* {
      Hook* hook = std::strstr(symbol, "hip") != nullptr ? Hook::find(symbol) : nullptr;
      if (hook == nullptr) return nullptr;
      const bool lazy = object.contains(current) && current != object.symbol(symbol);
      if (!lazy && current != hook->exported()) return nullptr;
      if (objects.front().symbol(symbol) != nullptr) return nullptr;
      if (void* global = next_in_global_scope(symbol)) return hook->stub_for(global);
      if (scope.empty()) scope = scope_of(objects, object);
      void* own = first_definition(scope, symbol);
      return own != nullptr ? hook->stub_for(own, lazy) : nullptr;
    });
  }
}

/// A route into an unloaded library must not survive, since another may now be at its address.
void forget_unloaded() {
  for (Hook* hook : Hook::all()) {
    for (Route& route : hook->routes) {
      void* function = route.function;
      if (function == nullptr) continue;
      const std::optional<LoadedObject> home = LoadedObject::containing(function);
      if (home && (&route != hook->routes.data() || home->symbol(hook->symbol) == function)) continue;
      route.runtime = nullptr;
      route.function = route.fallback = nullptr;
    }
  }
}

struct LibraryCount {
  uint64_t loads = 0;
  uint64_t unloads = 0;
  int runtimes = 0;
};

/// Allocates nothing, and stops at once if nothing has been loaded since `known`.
LibraryCount count_libraries(const LibraryCount& known) {
  LibraryCount counted = known;
  counted.runtimes = -1;
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* data) {
        auto& count = *static_cast<LibraryCount*>(data);
        if (count.runtimes < 0 && info->dlpi_adds == count.loads) return 1;
        count = {info->dlpi_adds, info->dlpi_subs,
                 std::max(count.runtimes, 0) + (is_hip_runtime(LoadedObject(*info)) ? 1 : 0)};
        return 0;
      },
      &counted);
  return counted;
}

/// The dynamic linker's lock is held, or the process has one thread.
void on_library_loaded() {
  static LibraryCount known;
  static std::set<uintptr_t>* bound = nullptr;
  const LibraryCount counted = count_libraries(known);
  if (counted.loads == known.loads) return;
  const bool unloaded = counted.unloads != known.unloads;
  known = counted;
  ++library_loads;
  if (unloaded) forget_unloaded();
  if (unloaded && bound != nullptr) bound->clear();
  if (counted.runtimes < 2) return;
  try {
    if (bound == nullptr) bound = new std::set<uintptr_t>;
    bind_callers(LoadedObject::all(), *bound);
  } catch (const std::bad_alloc&) {
    if (bound != nullptr) bound->clear();  // The next load tries them all again.
  }
}

}  // namespace

std::span<Hook* const> Hook::all() { return {first_hook, last_hook}; }

Hook* Hook::find(const char* symbol) {
  // A sanitizer calls dlsym before its strcmp works.
  const auto same = [&](const Hook* hook) {
    size_t i = 0;
    while (symbol[i] != '\0' && symbol[i] == hook->symbol[i]) ++i;
    return symbol[i] == hook->symbol[i];
  };
  const auto found = std::find_if(all().begin(), all().end(), same);
  return found != all().end() ? *found : nullptr;
}

Name Hook::make_name() {
  const std::string plain = demangle(symbol);
  const Name name(plain.substr(0, plain.find('(')));
  cached_name.store(name, std::memory_order_release);
  return name;
}

void* Hook::resolve(Route& route) const {
  void* function = route.fallback;
  bool ambiguous = function != nullptr;
  bool after_shim = false;
  LoadedObject::first([&](const LoadedObject& object) {
    void* definition = after_shim ? object.symbol(symbol) : nullptr;
    after_shim |= object.is_shim();
    ambiguous |= definition != nullptr && function != nullptr;
    if (function == nullptr) function = definition;
    return ambiguous;
  });
  if (void* global = ambiguous ? next_in_global_scope(symbol) : nullptr) function = global;
  route.function = function;
  return function;
}

void* Hook::stub_for(void* function, bool lazy) {
  static std::mutex mutex;
  const Lock lock(mutex);
  for (const bool take_free : {false, true}) {
    for (size_t index = 1; index < kRoutes; ++index) {
      Route& route = routes[index];
      std::atomic<void*>& mine = lazy ? route.fallback : route.function;
      if (take_free && route.function == nullptr && route.fallback == nullptr) mine = function;
      if (mine == function) return const_cast<char*>(stubs) + index * kStubSize;
    }
  }
  return function;
}

void* next_in_global_scope(const char* symbol) {
  void* function = real_dlsym()(RTLD_NEXT, symbol);
  if (function == nullptr) dlerror();
  return function;
}

void* in_own_scope(const LoadedObject& object, const char* symbol) {
  try {
    return first_definition(scope_of(LoadedObject::all(), object), symbol);
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

bool is_hip_runtime(const LoadedObject& object) {
  return base_name(object.name()).find("amdhip64") != std::string_view::npos && object.symbol("hipMalloc") != nullptr;
}

void* intercepted(void* function) {
  const auto object = LoadedObject::containing(function);
  if (!object || object->is_shim()) return function;
  for (Hook* hook : Hook::all()) {
    if (object->symbol(hook->symbol) == function) return hook->stub_for(function);
  }
  return function;
}

}  // namespace hipsentry

/// Every library's start-up code calls this profiling hook if something defines it: after the library is relocated,
/// and before its constructors run. That gives notice of a load without hooking dlopen, which would break the
/// caller's RUNPATH. It can run before the shim's own constructors.
extern "C" [[gnu::visibility("default")]] void notice_library() __asm__("__gmon_start__");

void notice_library() {
  const hipsentry::KeepErrno keep_errno;
  hipsentry::on_library_loaded();
}
