// All that the simulated driver and its GPUs know about one process.
#pragma once

#include <functional>

#include "tests/simgpu/code_objects.h"
#include "tests/simgpu/queue.h"

namespace simgpu {

struct Gpu {
  PageTable memory;
  bool halted = false;  ///< After a page fault or a reset, none of the process's queues on it runs again.
};

/// A buffer as /dev/kfd hands it out: with the one address at which any GPU may map it.
struct Allocation {
  std::shared_ptr<Buffer> buffer;
  uint64_t address = 0;
  std::vector<bool> mapped_on = std::vector<bool>(machine().gpus.size());
};

/// What a test has asked for through control.cpp.
struct Interference {
  bool hold_kernels = false;
  std::function<void()> before_next_kernel;
};

struct Driver {
  /// A forked child gets a new one. None is ever destroyed, since the runtime's exit handlers still call in.
  static Driver& of_this_process();

  /// Starts the thread that runs the queues, or cuts its pause short.
  void wake_engine();

  std::mutex mutex;  ///< Guards all that follows.
  PhysicalMemory physical;
  std::vector<Gpu> gpus = std::vector<Gpu>(machine().gpus.size());
  std::map<uint64_t, Allocation> allocations;
  uint64_t allocations_made = 0;
  Events events;
  std::map<uint32_t, std::unique_ptr<Queue>> queues;
  LoadedKernels kernels;
  Interference interference;
  uint64_t memory_calls = 0;  ///< Allocations, frees, maps and unmaps.
  bool engine_started = false;
  std::condition_variable engine_wanted;
};

/// Serves a call on /dev/kfd. Returns 0 or an errno.
int serve_ioctl(Driver& driver, unsigned number, void* args);

/// Opens /dev/kfd or a render node. Nothing for any other path.
std::optional<int> open_device(std::string_view path);

}  // namespace simgpu
