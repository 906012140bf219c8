// Gives each distinct stack an id, and puts it in the dictionary.
#pragma once

#include <map>
#include <mutex>

#include "shim/stacks/backward_node.h"
#include "shim/stacks/call_paths.h"
#include "shim/stacks/forward_lines.h"
#include "shim/stacks/python_stack.h"
#include "shim/stacks/recent_stacks.h"
#include "shim/stacks/unwinder.h"

namespace hipsentry {

/// The dictionary is guarded by the CallLock.
class StackTable {
 public:
  StackTable(Dictionary& dictionary, const Unwinder& unwinder) : unwinder_(unwinder), dictionary_(dictionary) {}

  /// Call while no other thread uses the table.
  void add_python(const std::optional<PythonInterpreter>& python) {
    if (!python_) python_ = python;
  }

  /// Where the stack of the function that calls this begins, which is why it must be inlined. Call with no lock held.
  [[gnu::always_inline]] CallPaths::Start here() const {
    return {static_cast<void* const*>(__builtin_frame_address(0)),
            (python_ ? python_->hash_stack() : 0) + running_node().hash()};
  }

  /// The calling thread's stack. Call under the CallLock, which it gives up for a while if the stack is a rare one.
  HIPSENTRY_FREQUENT StackId identify(const CallPaths::Start& start);

  /// The same, but only its Python frames or its backward node, if it has either. They take less time to tell apart.
  HIPSENTRY_FREQUENT StackId identify_line(const CallPaths::Start& start);

  /// In a signal handler: the stack from the instruction that was interrupted. Call with no lock held.
  StackId identify_interrupted(const void* place);

  /// Notes that the calling thread has just made a node for the backward pass. Call with no lock held.
  void note_node(const void* node);

  void prefetch_next() { paths_.prefetch_next(); }
  void prefetch_for_node(const void* node) const { forward_lines_.prefetch_for(PointerHash{}(node)); }

 private:
  struct CapturedStack;
  using Lines = RecentStacks<32 << 10>;

  const BackwardNode& running_node() const {
    return RunningNode::current([this](const void* node) { return describe_node(node); });
  }
  BackwardNode describe_node(const void* node) const;
  HIPSENTRY_RARE StackId unwind(const CallPaths::Start& start);
  std::optional<StackId> known_line(uint64_t hash) const;
  HIPSENTRY_RARE StackId learn_line(uint64_t hash);
  HIPSENTRY_RARE void note_node_under_lock(const void* node);
  StackId intern_python_frames();
  StackId intern(const CapturedStack& stack);
  void forget_unloaded();
  std::vector<FrameId> frames_of(const CapturedStack& stack, size_t most);
  FrameId native_frame(void* address);
  FrameId python_frame(const PythonFrame& frame);
  FrameId node_frame(const BackwardNode& node);

  std::optional<PythonInterpreter> python_;
  std::atomic<Lines*> lines_ = nullptr;  ///< By the hash of the Python stack, and of the running node. Never freed.
  ForwardLines forward_lines_;
  Unwinder unwinder_;
  Dictionary& dictionary_;

  // Guarded by the CallLock.
  uint64_t loads_ = 0;
  CallPaths paths_;

  // Describing a new frame asks the dynamic linker and the file system. So these have a lock of their own, which comes
  // before the CallLock, and calls with a familiar stack do not wait for it.
  std::mutex mutex_;
  std::unordered_map<uint64_t, StackId> stacks_;
  std::unordered_map<void*, FrameId> frames_;
  std::unordered_map<uint64_t, FrameId> python_frames_;
  std::unordered_map<uintptr_t, ModuleId> modules_;
  std::map<std::vector<FrameId>, StackId> short_stacks_;
  size_t stored_stacks_ = 0;
  size_t stored_frames_ = 0;
  uint64_t unloads_ = 0;
};

}  // namespace hipsentry
