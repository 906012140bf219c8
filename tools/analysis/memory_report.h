// Who holds a process's memory, by source line: now, at the peak, and over the run.
#pragma once

#include "tools/analysis/symbolizer.h"
#include "tracer/read/trace_reader.h"
#include "tracer/report/places.h"

namespace hipsentry {

struct MemoryLine {
  struct Share {
    uint64_t bytes = 0;
    uint64_t count = 0;
  };

  std::string key;  ///< The same for the same line in another run.
  Place place;
  bool backward = false;
  bool tensors = false;
  Share now;
  Share peak;
  std::vector<uint64_t> lasting;  ///< At each sample: what had been there since the one before.
  uint64_t growth = 0;  ///< From the first quarter of the run to the last. Zero unless it rose in between too.

  /// "step  train.py:12".
  std::string text() const;
};

struct MemoryReport {
  /// A stack at the peak, outermost first.
  struct Branch {
    std::vector<std::string> frames;
    uint64_t bytes = 0;
  };

  Holders now;  ///< These two have only their sums.
  Holders peak;
  std::vector<int64_t> sample_times;
  std::vector<MemoryLine> lines;
  std::vector<Branch> branches;

  /// Those that have any of what `measure` gives, with the most first.
  std::vector<const MemoryLine*> ranked(uint64_t (*measure)(const MemoryLine&)) const;
};

inline uint64_t bytes_now(const MemoryLine& line) { return line.now.bytes; }
inline uint64_t bytes_at_peak(const MemoryLine& line) { return line.peak.bytes; }
inline uint64_t bytes_grown(const MemoryLine& line) { return line.growth; }

/// Of a replay that has run.
MemoryReport memory_report_of(Replay& replay, Symbolizer& symbolizer);

}  // namespace hipsentry
