#include "shim/stacks/call_paths.h"

#include <algorithm>
#include <bit>

#include "shim/stacks/own_stack.h"

namespace hipsentry {

inline const CallPaths::Path& CallPaths::path(PathId id) const { return *reinterpret_cast<const Path*>(&store_[id]); }

inline std::span<const uint16_t> CallPaths::shape(PathId id) const {
  return {&store_[id + sizeof(Path) / sizeof(uint16_t)], path(id).length};
}

/// Of the words that the thread's stack now has where the path has its links.
inline std::optional<uint64_t> CallPaths::digest(const Start& start, PathId id) const {
  if (!is_on_own_stack(start.frame, path(id).farthest + size_t{1})) return std::nullopt;
  const auto with = [&](uint64_t sum, uint16_t distance) {
    return (sum + Address::of(start.frame[distance]).value) * 0x9e3779b97f4a7c15;
  };
  // Two sums, so that one need not wait for the other's product.
  uint64_t even = 0;
  uint64_t odd = 0;
  const std::span<const uint16_t> distances = shape(id);
  for (const uint16_t* next = distances.data(); next != std::to_address(distances.end()); next += kLinksAtOnce) {
    even = with(with(even, next[0]), next[2]);
    odd = with(with(odd, next[1]), next[3]);
  }
  return even + std::rotl(odd, 32);
}

inline CallPaths::PathId CallPaths::indexed(uint64_t key) const {
  const auto found = index_.find(key);
  return found != index_.end() ? found->second : 0;
}

CallPaths::PathId CallPaths::search(const Start& start) const {
  for (PathId id = indexed(start.key()); id != 0; id = path(id).other_shape) {
    const std::optional<uint64_t> found = digest(start, id);
    if (found == path(id).digest) return id;
    if (const PathId sibling = found ? indexed(mix(id, *found)) : 0) return sibling;
  }
  return 0;
}

StackId CallPaths::recognise(const Start& start) {
  PathId id = expected_;
  if (path(id).key != start.key() || digest(start, id) != path(id).digest)
    id = follower_[recent_ % kFollowers] = search(start);
  if (id == 0) return kUnknown;
  recent_ = recent_ << 2 ^ id * 0x9e3779b1 >> 21;
  prefetch(&follower_[recent_ % kFollowers]);
  return path(id).stack;
}

void CallPaths::prefetch_next() {
  expected_ = follower_[recent_ % kFollowers];
  prefetch(&store_[expected_], 3);
}

bool CallPaths::is_worth_learning(const Start& start, StackId stack) {
  constexpr uint8_t kSightingsToLearn = 4;
  constexpr size_t kMostSightings = 16 << 10;
  constexpr size_t kLargestStore = 1 << 20;
  constexpr uint64_t kPatience = 1 << 20;
  if (store_.size() >= kLargestStore || index_.size() >= kMostSightings) {
    // Once they are full, and of little use to what the program does now, the tables start afresh.
    if (++turned_away_ == kPatience) *this = {};
    return false;
  }
  if (!is_on_own_stack(start.frame)) return false;
  if (sightings_.size() >= kMostSightings) sightings_.clear();
  // A count that stays at the top marks a stack that cannot be learnt.
  uint8_t& sightings = sightings_[mix(start.key(), static_cast<uint64_t>(stack))];
  return sightings < kSightingsToLearn && ++sightings == kSightingsToLearn;
}

void CallPaths::learn(const Start& start, std::span<void* const* const> links, StackId stack) {
  constexpr size_t kMostShapes = 8;
  std::vector<uint16_t> distances;
  for (void* const* slot : links) {
    if (slot - start.frame > UINT16_MAX) return;
    if (slot >= start.frame) distances.push_back(static_cast<uint16_t>(slot - start.frame));
  }
  while (distances.size() % kLinksAtOnce != 0) distances.push_back(distances.back());
  const PathId latest = indexed(start.key());
  PathId same_shape = latest;
  size_t shapes = 0;
  for (; same_shape != 0 &&
         !std::equal(distances.begin(), distances.end(), shape(same_shape).begin(), shape(same_shape).end());
       same_shape = path(same_shape).other_shape)
    ++shapes;
  if (distances.empty() || shapes == kMostShapes) return;

  const auto id = static_cast<PathId>(store_.size());
  store_.resize(id + sizeof(Path) / sizeof(uint16_t));
  store_.insert(store_.end(), distances.begin(), distances.end());
  Path head{start.key(), 0, stack, latest, static_cast<uint16_t>(distances.size()), distances.back()};
  std::memcpy(&store_[id], &head, sizeof head);
  head.digest = digest(start, id).value_or(0);
  std::memcpy(&store_[id], &head, sizeof head);
  index_[same_shape != 0 ? mix(same_shape, head.digest) : head.key] = id;
  sightings_.erase(mix(head.key, static_cast<uint64_t>(stack)));
}

}  // namespace hipsentry
