// Keeps the addresses of freed blocks from being used again, so that a stale pointer stays recognisable. The
// mappings that do it are inaccessible: they cost no memory and hide no fault.
#pragma once

#include <deque>
#include <mutex>

#include "shim/record/event_log.h"

namespace hipsentry {

/// Thread-safe.
class AddressHold {
 public:
  AddressHold(uint64_t most_ranges, const EventLog& log) : most_ranges_(most_ranges), log_(log) {}
  AddressHold(const AddressHold&) = delete;
  AddressHold& operator=(const AddressHold&) = delete;
  ~AddressHold();

  /// Does nothing unless a freed block starts at the address and the runtime has given its range up.
  void hold(Address address);

 private:
  const uint64_t most_ranges_;
  const EventLog& log_;
  std::mutex mutex_;
  std::deque<Range> oldest_first_;
  uint64_t bytes_ = 0;
};

}  // namespace hipsentry
