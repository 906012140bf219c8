#include "shim/hip/runtime.h"

#include <deque>

#include "shim/interpose/routing.h"

namespace hipsentry {
namespace {

struct Runtimes {
  std::mutex mutex;
  std::deque<HipRuntime> all;

  HipRuntime& with_library(const LoadedObject& library) {
    const Lock lock(mutex);
    for (HipRuntime& runtime : all) {
      if (runtime.library().base() == library.base() && runtime.library().name().data() == library.name().data())
        return runtime;
    }
    return all.emplace_back(static_cast<uint32_t>(all.size()), library);
  }
};

std::atomic<uint64_t> loads_seen = 0;

[[gnu::cold, gnu::noinline]] void record_new_runtimes(HipCall& call) {
  loads_seen = library_loads.load();
  Recorder* recorder = Recorder::attached();
  for (const LoadedObject& object : LoadedObject::all()) {
    if (recorder == nullptr || !is_hip_runtime(object)) continue;
    const std::string path = object.real_path();
    const bool known = recorder->inspect([&](const Model& model) {
      return std::find(model.summary.runtimes.begin(), model.summary.runtimes.end(), path) !=
             model.summary.runtimes.end();
    });
    if (!known) call.record(RuntimeLoaded{path});
  }
}

}  // namespace

Runtime& HipRuntime::of(const void* function) {
  const LoadedObject home = *LoadedObject::containing(function);
  if (!is_hip_runtime(home)) {
    for (const LoadedObject& object : LoadedObject::all()) {
      if (is_hip_runtime(object)) return immortal<Runtimes>().with_library(object);
    }
  }
  return immortal<Runtimes>().with_library(home);
}

HipRuntime::HipRuntime(uint32_t index, const LoadedObject& library)
    : Runtime(index, library),
      major_version_(library.symbol("hipDrvLaunchKernelEx") != nullptr          ? 7
                     : library.symbol("hipGetDevicePropertiesR0600") != nullptr ? 6
                                                                                : 5) {}

Error HipRuntime::describe(int status) const {
  const auto name_of_error = reinterpret_cast<const char* (*)(int)>(library().symbol("hipGetErrorName"));
  Error error = error_named(status, name_of_error != nullptr ? name_of_error(status) : nullptr);
  if (status == hip::kLaunchFailure) error.cause = Cause::kLaunchFailed;
  return error;
}

// These make the runtime fail by itself, so that its last error follows its own version's rules.

int HipRuntime::refuse() const {
  invoke("hipRuntimeGetVersion", static_cast<int*>(nullptr));
  return Call::kInvalidValue;
}

int HipRuntime::run_out_of_memory() const {
  void* pointer = nullptr;
  invoke("hipMalloc", &pointer, size_t{1} << 62);
  return Call::kOutOfMemory;
}

int32_t HipRuntime::ask_device() const {
  int device = 0;
  return invoke("hipGetDevice", &device) == Call::kSuccess ? device : 0;
}

std::optional<int> wait_as_a_free_would(const HipCall& call, int32_t device) {
  void* stand_in = nullptr;
  {
    const RelaxedCapture relaxed(call.runtime());
    const OnDevice on_device(call, device);
    if (call.runtime().invoke("hipHostMalloc", &stand_in, size_t{1}, 0U) != Call::kSuccess) return std::nullopt;
  }
  return call.runtime().invoke("hipFree", stand_in);
}

HipCall::HipCall(Hook& hook, Route& route, Forward forward) : Call(hook, route, forward, HipRuntime::of) {
  if (loads_seen.load(std::memory_order_relaxed) != library_loads.load(std::memory_order_relaxed))
    record_new_runtimes(*this);
}

}  // namespace hipsentry
