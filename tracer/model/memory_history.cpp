#include "tracer/model/memory_history.h"

#include "tracer/model/model.h"

namespace hipsentry {

/// Counting takes time in proportion to what is live. So once that is much, a peak is counted only if it is a sixteenth
/// higher than the last, or many events have passed.
void MemoryHistory::note_peak(Model& model) {
  constexpr size_t kMostHolders = 64;
  constexpr uint64_t kFew = 64;
  const Holders& last = peak.holders;
  const uint64_t walked = last.count + last.segments;
  if (walked > kFew && level.now - peak.level < peak.level / 16 && model.summary.last.seq - last.seq < 16 * walked)
    return;
  peak = {holders_in(model, {.most = kMostHolders}), level.now};
}

void MemoryHistory::take_sample(Model& model) {
  constexpr size_t kMostSamples = 16;
  constexpr size_t kMostHolders = 24;
  if (samples.size() >= kMostSamples) {
    for (size_t i = 0; 2 * i + 1 < samples.size(); ++i) samples[i] = std::move(samples[2 * i + 1]);
    samples.resize(samples.size() / 2);
    level.interval *= 2;
  }
  Holders holders = holders_in(model, {.lasting_since = samples.empty() ? 0 : samples.back().holders.seq});
  // A step's temporaries are often larger than what has leaked so far.
  std::stable_sort(holders.largest.begin(), holders.largest.end(),
                   [](const Holder& a, const Holder& b) { return a.lasting > b.lasting; });
  holders.largest.resize(std::min(holders.largest.size(), kMostHolders));
  holders.largest.shrink_to_fit();
  samples.push_back({std::move(holders)});
  level.next_sample = model.summary.last.seq + level.interval;
}

}  // namespace hipsentry
