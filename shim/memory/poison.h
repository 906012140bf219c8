// For --poison: fills new memory with 0xFF, which is NaN as a float and -1 as an integer.
#pragma once

#include <deque>

#include "shim/memory/redirected_fills.h"
#include "shim/memory/stream_fences.h"

namespace hipsentry {

/// Thread-safe.
class Poison {
 public:
  Poison(bool is_on, const GpuRuntime& gpu, RedirectedFills& redirected, StreamFences& fences)
      : is_on_(is_on), gpu_(gpu), redirected_(redirected), fences_(fences) {}

  bool is_on() const { return is_on_; }

  /// For memory that no work can name yet. It has been filled when this returns.
  void fill_now(const EventLog& log, Range range, bool on_host) const;
  /// For memory that earlier work on the stream may still use. `made` is the call that allocated it.
  void fill_on_stream(const EventLog& log, Range range, bool redirected, Handle stream, uint64_t made);

  /// A program may well give new memory to another stream at once, and the poison must not land on what that writes.
  /// So this makes the stream wait, if the work names memory whose poison it is not yet behind.
  void before_work(const EventLog& log, Handle stream, std::span<const Address> named);

 private:
  static constexpr uint8_t kValue = 0xff;

  struct Poisoned {
    std::deque<uint64_t> made;                ///< The latest, in order.
    std::map<StreamId, uint64_t> awaited_by;  ///< The last of those that each other stream has been made to wait for.
  };

  const bool is_on_;
  const GpuRuntime& gpu_;
  RedirectedFills& redirected_;
  StreamFences& fences_;
  std::mutex mutex_;
  std::map<StreamId, Poisoned> streams_;
};

}  // namespace hipsentry
