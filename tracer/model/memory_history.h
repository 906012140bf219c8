// Who has held the memory over the whole run. It is small, and part of each checkpoint, so rotation does not erase it.
#pragma once

#include "tracer/model/holders.h"

namespace hipsentry {

struct MemorySample {
  Holders holders;
  HIPSENTRY_LINE("state.sample", ("holders", holders))
};

struct MemoryPeak {
  Holders holders;
  uint64_t level = 0;  ///< When those were counted.
  HIPSENTRY_LINE("state.peak", ("holders", holders), ("level", level))
};

/// The bytes of the live tensors, and of the blocks that have none.
struct MemoryLevel {
  uint64_t now = 0;
  uint64_t next_sample = 16;
  uint64_t interval = 16;
  HIPSENTRY_LINE("state.level", ("now", now), ("next_sample", next_sample), ("interval", interval))
};

struct MemoryHistory {
  MemoryLevel level;
  MemoryPeak peak;
  std::vector<MemorySample> samples;  ///< Evenly spaced by events, oldest first.

  void note_allocation(uint64_t size) { level.now += size; }
  /// Call while the memory is still live.
  void before_free(Model& model) {
    if (level.now > peak.level) note_peak(model);
  }
  void note_free(uint64_t size) { level.now -= std::min(level.now, size); }

  bool is_sample_due(uint64_t seq) const { return seq >= level.next_sample; }
  HIPSENTRY_RARE void take_sample(Model& model);

  template <class Sink>
  void save(Sink& sink) const {
    sink(level);
    sink(peak);
    for (const MemorySample& sample : samples) sink(sample);
  }

 private:
  HIPSENTRY_RARE void note_peak(Model& model);
};

}  // namespace hipsentry
