// For --deep: behind each piece of work, its stream writes the call's number to host memory. When the GPU fails, that
// says exactly where each stream was, and nothing had to wait.
#pragma once

#include <mutex>

#include "shim/memory/pinned_pages.h"
#include "shim/record/event_log.h"

namespace hipsentry {

/// Thread-safe.
class Breadcrumbs {
 public:
  Breadcrumbs(bool is_on, const GpuRuntime& gpu)
      : is_on_(is_on), gpu_(gpu), words_(gpu, is_on ? kWords * sizeof(uint32_t) : 0) {}

  /// Call once the call `seq` has put its work on the stream.
  void drop(const EventLog& log, Handle stream, uint64_t seq);
  /// Records where each busy stream is. It makes no call of the runtime.
  void report(const EventLog& log);

  void pin_again() { words_.pin_again(); }

 private:
  static constexpr size_t kWords = 16 << 10;

  std::atomic_ref<uint32_t> word(size_t index) const {
    return std::atomic_ref(static_cast<uint32_t*>(words_.bytes())[index]);
  }
  /// Nothing if the stream is being captured.
  std::optional<size_t> word_for(const EventLog& log, StreamId stream, uint64_t seq);

  std::atomic<bool> is_on_;
  const GpuRuntime& gpu_;
  PinnedPages words_;
  std::mutex mutex_;
  std::map<StreamId, size_t> indices_;
  std::vector<StreamId> owners_;  ///< By index. Once all are taken, the oldest is given to the next stream.
  size_t next_index_ = 0;
};

}  // namespace hipsentry
