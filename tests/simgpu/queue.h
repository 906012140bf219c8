// A ring of packets that the runtime writes and the GPU carries out.
#pragma once

#include "tests/simgpu/events.h"
#include "tests/simgpu/page_table.h"

namespace simgpu {

struct Driver;

class Queue {
 public:
  Queue(size_t gpu_index, const kfd_ioctl_create_queue_args& args) : gpu(gpu_index), setup(args) {}
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  virtual ~Queue() = default;

  /// Carries out the next packet. False if there is none, or it cannot end yet. Throws what the GPU would report.
  virtual bool step(Driver& driver, PageTable& memory) = 0;

  const size_t gpu;
  const kfd_ioctl_create_queue_args setup;
  bool running = true;
};

/// For kernels and barriers, in HSA's AQL packets.
std::unique_ptr<Queue> make_compute_queue(size_t gpu, const kfd_ioctl_create_queue_args& args);
/// For the copy engine, in SDMA packets.
std::unique_ptr<Queue> make_copy_queue(size_t gpu, const kfd_ioctl_create_queue_args& args);

}  // namespace simgpu
