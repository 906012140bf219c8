// Recognises a stack that has been seen before, without unwinding it.
//
// An unwinder reads a frame to find the next, so each of its loads waits for the last. A known path lists where its
// return addresses lie and what they are, and those loads all run at once. If they match, the stack is the same one:
// each address names a function, whose frame's size puts the next address where the path has it. A frame that varies in
// size fails the match, unless it happens to cover an intact copy of every address that the path expects there.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "shim/record/hashing.h"
#include "tracer/values.h"

namespace hipsentry {

/// Not thread-safe. A `Start` must be in the calling thread's stack.
class CallPaths {
 public:
  struct Start {
    void* const* frame;  ///< A function's frame address, which has its return address just above it.
    uint64_t python;     ///< The hash of the Python stack.
  };

  std::optional<StackId> recognise(const Start& start) const;

  /// Counts a failure to recognise this path. Learning is slow, so it is for paths that keep coming back.
  bool is_worth_learning(const Start& start);
  void learn(const Start& start, std::span<void* const* const> return_slots, StackId stack);

 private:
  /// A return address in the upper 48 bits, and in the rest how many words it lies above the start.
  using Step = uint64_t;

  struct Path {
    uint32_t first = 0;
    uint16_t steps = 0;  ///< Zero until it is learnt.
    uint16_t sightings = 0;
    StackId stack{};
  };

  /// The learnt path that matches, or else the key that this one belongs under, or else no key.
  struct Search {
    const Path* match = nullptr;
    std::optional<uint64_t> key;
  };
  Search search(const Start& start) const;

  tsl::robin_map<uint64_t, Path> paths_;
  std::vector<Step> steps_;
  uint64_t turned_away_ = 0;
};

}  // namespace hipsentry
