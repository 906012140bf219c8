// Recognises a stack that has been seen before, without unwinding it.
//
// An unwinder reads a frame to find the next, so each of its loads waits for the last. A known path lists where its
// return addresses and frame pointers lie, so that they can all be read at once. If they are the same as before, so is
// the stack: each address names a function, whose frame has a fixed size or ends where its frame pointer says.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "shim/stacks/hashing.h"
#include "tracer/base/values.h"

namespace hipsentry {

/// Not thread-safe. A `Start` must be in the calling thread's stack.
class CallPaths {
 public:
  struct Start {
    void* const* frame = nullptr;  ///< A function's frame address, which has its return address just above it.
    uint64_t python = 0;           ///< The hash of the Python stack, and of the running backward node.

    uint64_t key() const { return mix(Address::of(frame).value, python); }
  };

  static constexpr StackId kUnknown{UINT32_MAX};

  StackId recognise(const Start& start);

  /// Call a little after `recognise`, and long before the next.
  void prefetch_next();

  /// Counts a failure to recognise this stack. Learning is slow, so it is for stacks that keep coming back.
  bool is_worth_learning(const Start& start, StackId stack);
  void learn(const Start& start, std::span<void* const* const> links, StackId stack);

 private:
  /// A place in `store_`. Zero is none.
  using PathId = uint32_t;

  /// In the store, it is followed by how many words above the start each of its links lies: its shape.
  struct [[gnu::may_alias]] Path {
    uint64_t key;
    uint64_t digest;  ///< Of the links.
    StackId stack;
    PathId other_shape;  ///< With the same key.
    uint16_t length;
    uint16_t farthest;
  };

  /// A shape repeats its last link to make its length a multiple of this, which also aligns the next path.
  static constexpr size_t kLinksAtOnce = 4;

  const Path& path(PathId id) const;
  std::span<const uint16_t> shape(PathId id) const;
  std::optional<uint64_t> digest(const Start& start, PathId id) const;
  PathId indexed(uint64_t key) const;
  PathId search(const Start& start) const;

  std::vector<uint16_t> store_ = std::vector<uint16_t>(sizeof(Path));

  /// A program repeats itself. So the last few paths tell which comes next, in time to fetch it into the CPU's caches.
  uint32_t recent_ = 0;
  PathId expected_ = 0;
  static constexpr size_t kFollowers = 2048;
  std::vector<PathId> follower_ = std::vector<PathId>(kFollowers);

  /// By its key, the latest shape. By a shape and a digest, each further path with that shape.
  tsl::robin_map<uint64_t, PathId> index_;
  tsl::robin_map<uint64_t, uint8_t> sightings_;
  uint64_t turned_away_ = 0;
};

}  // namespace hipsentry
