// The root object, which owns all that the shim knows about the process.
#pragma once

#include <deque>

#include "shim/cuda/cuda_kernels.h"
#include "shim/hooks/guarded_tensors.h"
#include "shim/interpose/routing.h"
#include "shim/memory/runtime_policies.h"
#include "shim/record/call.h"
#include "shim/record/early_labels.h"
#include "shim/rocm/configured_launches.h"
#include "shim/rocm/hip_runtime.h"
#include "shim/rocm/hsa_queues.h"
#include "shim/rocm/ipc_imports.h"
#include "shim/rocm/kernel_registry.h"

namespace hipsentry {

/// All that belongs to one loaded copy of HIP.
struct LoadedHip {
  LoadedHip(uint32_t index, const LoadedObject& library, const Options& options, const HsaRuntime& hsa,
            SharedPolicies& shared)
      : index(index), runtime(library, hsa, options.system_root), memory{options, runtime, shared} {}

  const uint32_t index;
  HipRuntime runtime;
  RuntimePolicies memory;
  IpcImports imports;
  ConfiguredLaunches configured_launches;
};

struct LoadedCuda {
  LoadedCuda(const LoadedObject& library, const Options& options, Recorder& recorder, SharedPolicies& shared)
      : driver(library),
        kernels(driver, recorder.lookups()),
        memory{{.hold_addresses = options.hold_addresses,
                .hold_memory = options.hold_memory,
                .guard = options.guard,
                .poison = options.poison,
                .deep = options.deep},
               driver,
               shared} {}

  CudaDriver driver;
  CudaKernels kernels;
  RuntimePolicies memory;  ///< The redirect, the quarantine, red zones and the retry are ROCm's alone.
};

/// It is made at the first call of a GPU runtime, and never destroyed, since calls arrive during and after exit.
class Shim {
 public:
  /// Null until it has been made.
  static Shim* existing() { return instance_.load(std::memory_order_acquire); }

  /// Starts recording if this process has not yet. Null if it must not: it is set-uid, or the shim has stopped.
  static Shim* recording() {
    Shim* shim = existing();
    return shim != nullptr && shim->recorder.is_recording() ? shim : start();
  }

  /// For what must be settled before the first call. It neither starts the shim nor complains of anything.
  static Options options_before_start();

  /// Whether calls are being recorded and checked, or will be from the first.
  static bool is_active();
  /// Begins a labelled region of the calling thread or, with null, ends one.
  static void record_label(const char* text);

  /// Call while handling std::bad_alloc. From then on, every call passes straight through.
  HIPSENTRY_RARE static void run_out_of_memory();

  /// The runtime that has the function or, if that is another interposer's, the first one.
  HIPSENTRY_RARE LoadedHip& hip_with(const void* function);
  HIPSENTRY_RARE LoadedCuda& cuda_with(const void* function);
  /// Null until a CUDA call has been recorded.
  LoadedCuda* cuda() const { return cuda_.load(std::memory_order_acquire); }

  /// The policies of the runtime with that index, or of CUDA if that is in use.
  RuntimePolicies* policies_of(uint32_t runtime);

  /// Call after an allocation or before a free. It sets up what has to come after the runtime's start and the program's
  /// own signal handlers.
  void watch_the_end();

  /// Records each HIP runtime that has been loaded since the last time.
  HIPSENTRY_RARE void record_new_runtimes(const EventLog& log);
  bool has_new_libraries() const {
    return loads_seen_.load(std::memory_order_relaxed) != library_loads.load(std::memory_order_relaxed);
  }

  const Options options;
  Recorder recorder;
  const RecorderLog own_events{recorder};
  HsaRuntime hsa;
  SharedPolicies memory;
  KernelRegistry hip_kernels{recorder.lookups()};
  HsaQueues queues{hsa, hip_kernels, recorder.known_addresses()};
  GuardedTensors guarded_tensors;
  PointerMap<Address> pinned_tensors;  ///< By what PyTorch gives their deleter. Guarded by the CallLock.

 private:
  explicit Shim(const Unwinder& unwinder);
  static bool may_start();
  HIPSENTRY_RARE static Shim* start();
  static void after_fork(bool sound);
  /// Each with its runtime's index.
  std::vector<std::pair<RuntimePolicies*, uint32_t>> all_policies();
  void inspect_live_blocks();
  void record_code_of(const LoadedObject& object);
  static void catch_crashes();

  static inline constinit std::atomic<Shim*> instance_ = nullptr;
  /// These are needed before there is an instance.
  static inline constinit std::atomic<bool> must_not_start_ = false;
  static inline constinit std::mutex starting_;
  static inline constinit EarlyLabels* early_labels_ = nullptr;  ///< Guarded by `starting_`.

  std::atomic<uint64_t> loads_seen_ = 0;
  std::set<uintptr_t> objects_with_code_;    ///< Whose targets have been recorded. Guarded by `mutex_`.
  std::atomic<pid_t> inspects_at_exit_ = 0;  ///< The process that has asked to.
  std::mutex mutex_;
  std::deque<LoadedHip> hips_;
  std::atomic<LoadedCuda*> cuda_ = nullptr;
};

/// For code that runs outside any hooked call, such as a callback. Does nothing unless the process is being recorded.
template <class Work>
void if_recording(Work work) {
  Shim* shim = Shim::existing();
  if (shim == nullptr || !shim->recorder.is_recording() || this_thread().fork_shields > 0) return;
  try {
    work(*shim);
  } catch (const std::bad_alloc&) {
    Shim::run_out_of_memory();
  }
}

/// Records the start or the end of a tensor, or of another piece that an allocator has cut from its block.
template <class E>
void record_piece(E event) {
  if_recording([&](Shim& shim) {
    Origin origin{.caller = {.tid = thread_id()}};
    shim.recorder.record(origin, std::move(event));
  });
}

}  // namespace hipsentry
