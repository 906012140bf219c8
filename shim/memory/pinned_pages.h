// Host memory of the shim's own that a stream's work can write, and that can still be read after the GPU has failed.
#pragma once

#include <sys/mman.h>

#include <atomic>
#include <new>

#include "shim/gpu/gpu_runtime.h"

namespace hipsentry {

/// The runtime only registers it, so a reset cannot take it away. Thread-safe.
class PinnedPages {
 public:
  /// With a size of zero there is none.
  PinnedPages(const GpuRuntime& gpu, size_t size) : gpu_(gpu), size_(size) {
    if (size != 0) bytes_ = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bytes_ == MAP_FAILED) throw std::bad_alloc();
  }
  PinnedPages(const PinnedPages&) = delete;
  PinnedPages& operator=(const PinnedPages&) = delete;
  ~PinnedPages() {
    if (bytes_ != nullptr) munmap(bytes_, size_);
  }

  void* bytes() const { return bytes_; }

  /// The address that a stream's work is to name, or null. Its first call may change the last error.
  Address for_gpu() {
    if (for_gpu_.load().is_null()) {
      const RelaxedCapture relaxed(gpu_);
      if (const std::optional<Address> pinned = gpu_.pin({Address::of(bytes_), size_})) for_gpu_ = *pinned;
    }
    return for_gpu_;
  }

  /// Call when the runtime may have forgotten the memory.
  void pin_again() { for_gpu_ = Address{}; }

 private:
  const GpuRuntime& gpu_;
  size_t size_;
  void* bytes_ = nullptr;
  std::atomic<Address> for_gpu_;
};

}  // namespace hipsentry
