// The node of PyTorch's backward pass that a thread is running. It is part of each stack that the thread has meanwhile.
#pragma once

#include <typeinfo>
#include <utility>

#include "shim/stacks/hashing.h"
#include "tracer/base/values.h"

namespace hipsentry {

struct BackwardNode {
  const std::type_info* type = nullptr;  ///< Null outside the backward pass.
  StackId forward{};                     ///< Where the forward pass made the node, if that is known.

  uint64_t hash() const { return type == nullptr ? 0 : mix(Address::of(type).value, static_cast<uint64_t>(forward)); }
};

/// Of an object with virtual functions. Null if its library was built without type information.
inline const std::type_info* dynamic_type_of(const void* object) {
  return (*static_cast<const std::type_info* const* const*>(object))[-1];
}

/// Its lower half is that of PointerHash, which needs no read of the node. Some nodes are never noted, and may have the
/// address of one that was. So the upper half also has the node's first word, which differs from type to type.
inline uint64_t key_of_node(const void* node) {
  return PointerHash{}(node) ^ Address::of(*static_cast<const void* const*>(node)).value << 32;
}

/// While it lives, the calling thread is running that node, or none. A node may start a backward pass of its own.
class RunningNode {
 public:
  explicit RunningNode(const void* node) : outer_(current_.node) { change_to(node); }
  RunningNode(const RunningNode&) = delete;
  RunningNode& operator=(const RunningNode&) = delete;
  ~RunningNode() { change_to(outer_); }

  /// Many nodes never call the GPU. So a node is described only when a stack needs it, by `describe(node)`.
  template <class Describe>
  static const BackwardNode& current(Describe describe) {
    if (!std::exchange(current_.is_described, true))
      current_.description = current_.node != nullptr ? describe(current_.node) : BackwardNode{};
    return current_.description;
  }

 private:
  struct State {
    const void* node;
    bool is_described;
    BackwardNode description;
  };

  static void change_to(const void* node) {
    current_.node = node;
    current_.is_described = false;
  }

  static inline constinit thread_local State current_{};
  const void* outer_;
};

}  // namespace hipsentry
