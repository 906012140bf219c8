// What a stream-ordered pool would say of itself if the shim held none of its blocks.
#pragma once

#include "tracer/base/values.h"

namespace hipsentry {

/// Not thread-safe. Each query takes the runtime's own answer.
class PoolUsage {
 public:
  /// `unit` is what the pool reserves at a time.
  explicit PoolUsage(uint64_t unit) : unit_(unit) {}

  void add_live(uint64_t size) { live_peak_ = std::max(live_peak_, live_ += size); }
  void remove_live(uint64_t size) { live_ -= size; }
  void add_held(uint64_t size) { held_peak_ = std::max(held_peak_, held_ += size); }
  void remove_held(uint64_t size) { held_ -= size; }

  void restart_peaks() {
    live_peak_ = live_;
    held_peak_ = held_;
  }

  uint64_t held() const { return held_; }
  uint64_t used(uint64_t real) const { return less(real, held_); }
  uint64_t used_peak(uint64_t real) const { return std::max(std::min(real, live_peak_), less(real, held_peak_)); }

  /// A pool keeps freed memory up to its release threshold, and gives the rest back at the next synchronisation.
  uint64_t reserved(uint64_t real, uint64_t release_threshold) const {
    if (held_ == 0) return real;
    const uint64_t needed = live_ > 0 ? less(real, held_) : 0;
    return std::min(real, round_up(std::max(needed, std::min(release_threshold, live_peak_)), unit_));
  }

  uint64_t reserved_peak(uint64_t real) const { return std::min(real, round_up(used_peak(real), unit_)); }

 private:
  static uint64_t less(uint64_t all, uint64_t part) { return all - std::min(all, part); }

  uint64_t unit_;
  uint64_t live_ = 0;
  uint64_t live_peak_ = 0;
  uint64_t held_ = 0;
  uint64_t held_peak_ = 0;
};

}  // namespace hipsentry
