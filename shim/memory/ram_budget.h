// How much system RAM this process may give to redirected blocks.
#pragma once

#include <chrono>
#include <mutex>

#include "tracer/system/options.h"

namespace hipsentry {

/// Thread-safe.
class RamBudget {
 public:
  /// `ranks` share this machine.
  RamBudget(const Options& options, uint32_t ranks) : options_(options), ranks_(ranks) {}

  /// This rank's equal share of the machine's RAM, fixed at the first use so that the device's size stays the same.
  uint64_t total();

  /// What is left of it. Other processes may have taken RAM since it was fixed.
  uint64_t room();

  /// False if there is no room.
  bool take(uint64_t size);
  void give_back(uint64_t size);

  /// Why `take` had no room.
  std::string advice();

 private:
  bool machine_has_room(uint64_t size);

  const Options& options_;
  const uint32_t ranks_;
  std::mutex mutex_;
  std::optional<uint64_t> total_;
  uint64_t used_ = 0;
  std::chrono::steady_clock::time_point last_reading_;
  uint64_t allowance_ = 0;  ///< What may still be taken without reading the machine's free RAM again.
};

}  // namespace hipsentry
