#include "shim/record/call_paths.h"

#include "shim/interpose/thread_state.h"

namespace hipsentry {
namespace {

constexpr unsigned kDistanceBits = 16;
constexpr uint64_t kFarthest = (1 << kDistanceBits) - 1;
constexpr uint16_t kSightingsToLearn = 4;
constexpr size_t kMostPaths = 16 << 10;
constexpr size_t kMostSteps = 256 << 10;

}  // namespace

// Paths with the same start form a tree: the first address that differs from one path's leads to the next path to try.
[[gnu::always_inline]] inline CallPaths::Search CallPaths::search(const Start& start) const {
  if (!is_on_own_stack(start.frame)) return {};
  const auto* words = reinterpret_cast<const uint64_t*>(start.frame);
  uint64_t key = mix(Address::of(start.frame).value, start.python);
  constexpr int kMostTries = 8;
  for (int tries = 0; tries < kMostTries; ++tries) {
    const auto found = paths_.find(key);
    if (found == paths_.end() || found->second.steps == 0) return {.key = key};
    const Path& path = found->second;
    const Step* step = &steps_[path.first];
    const Step* end = step + path.steps;
    if (!is_on_own_stack(words + (end[-1] & kFarthest))) return {};
    for (const Step* ahead = step; ahead < end; ahead += 8) __builtin_prefetch(ahead);
    while (step != end && words[*step & kFarthest] == *step >> kDistanceBits) ++step;
    if (step == end) return {.match = &path};
    key = mix(key + *step, words[*step & kFarthest]);
  }
  return {};
}

[[gnu::hot]] std::optional<StackId> CallPaths::recognise(const Start& start) const {
  const Path* path = search(start).match;
  return path != nullptr ? std::optional(path->stack) : std::nullopt;
}

bool CallPaths::is_worth_learning(const Start& start) {
  // When the tables are full, and of little use to what the program does now, they start afresh.
  constexpr uint64_t kPatience = 1 << 20;
  if (paths_.size() >= kMostPaths || steps_.size() >= kMostSteps) {
    if (++turned_away_ == kPatience) *this = {};
    return false;
  }
  const std::optional<uint64_t> key = search(start).key;
  if (!key) return false;
  uint16_t& sightings = paths_[*key].sightings;
  return sightings < kSightingsToLearn && ++sightings == kSightingsToLearn;
}

void CallPaths::learn(const Start& start, std::span<void* const* const> return_slots, StackId stack) {
  const std::optional<uint64_t> key = search(start).key;
  const auto path = key ? paths_.find(*key) : paths_.end();
  if (path == paths_.end()) return;
  std::vector<Step> steps;
  for (void* const* slot : return_slots) {
    if (slot <= start.frame) continue;
    const auto distance = static_cast<uint64_t>(slot - start.frame);
    const uint64_t address = Address::of(*slot).value;
    if (distance > kFarthest || address >> (64 - kDistanceBits) != 0) return;
    steps.push_back(address << kDistanceBits | distance);
  }
  const auto first = static_cast<uint32_t>(steps_.size());
  steps_.insert(steps_.end(), steps.begin(), steps.end());
  path.value() = {first, static_cast<uint16_t>(steps.size()), kSightingsToLearn, stack};
}

}  // namespace hipsentry
