// Lets a benchmark set the switches of tracer/base/switches.h. An ordinary build has none of this.
#include "tracer/base/switches.h"

#include "shim/interpose/hook.h"
#include "shim/interpose/loaded_object.h"

#ifdef HIPSENTRY_SWITCHES
namespace hipsentry {
namespace {

/// Points PyTorch's calls of its autograd functions at the hooks, or past them, so that not even the jump is left.
/// Returns how many of those calls it found.
int route_autograd(bool through_hooks) {
  int found = 0;
  for (const LoadedObject& object : LoadedObject::all()) {
    if (object.name().find("libtorch") == std::string_view::npos) continue;
    object.rebind([&](const char* symbol, void* /*current*/) -> void* {
      Hook* hook = std::string_view(symbol).starts_with("_ZN5torch8autograd") ? Hook::find(symbol) : nullptr;
      if (hook == nullptr) return nullptr;
      ++found;
      return through_hooks ? hook->exported() : hook->target(hook->routes[0]);
    });
  }
  return found;
}

}  // namespace

/// `parts` is a sum of Switch values. Returns 0 if PyTorch's calls were not found, and so are not switched.
extern "C" [[gnu::visibility("default")]] int hipsentry_switch_off(unsigned parts) {
  switched_off = parts;
  return route_autograd(is_on(Switch::kBackwardNodes));
}

}  // namespace hipsentry
#endif
