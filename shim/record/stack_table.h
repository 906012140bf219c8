// Gives each distinct stack an id, and puts it in the dictionary.
#pragma once

#include <array>
#include <map>
#include <span>

#include "shim/record/call_paths.h"
#include "shim/record/python_stack.h"
#include "shim/record/unwinder.h"

namespace hipsentry {

/// The calling thread's stack, captured with no lock held.
class CapturedStack {
 public:
  CapturedStack();

  uint64_t hash() const { return hash_; }
  std::span<void* const> native() const { return {native_.data(), native_count_}; }
  std::span<const PythonFrame> python() const { return {python_.data(), python_count_}; }

 private:
  std::array<void*, 160> native_;
  size_t native_count_;
  std::array<PythonFrame, kMostPythonFrames> python_;
  size_t python_count_;
  uint64_t hash_ = 0;
};

/// Its state, and the dictionary, are guarded by the CallLock.
class StackTable {
 public:
  explicit StackTable(Dictionary& dictionary) : dictionary_(dictionary) {}

  /// Where the stack of the function that calls this begins. Call with no lock held.
  [[gnu::always_inline]] static CallPaths::Start here() {
    return {static_cast<void* const*>(__builtin_frame_address(0)), hash_python_stack()};
  }

  /// The quick way, for a stack that has often been seen. Call under the CallLock.
  StackId recognise(const CallPaths::Start& start);

  void prefetch_next() { paths_.prefetch_next(); }

  /// The sure way. Call under the CallLock, which it gives up for a while.
  [[gnu::noinline]] StackId unwind_from(const CallPaths::Start& start);

 private:
  StackId intern(const CapturedStack& stack);
  void forget_unloaded();
  std::vector<FrameId> frames_of(const CapturedStack& stack, size_t most);
  FrameId native_frame(void* address);
  FrameId python_frame(const PythonFrame& frame);

  uint64_t loads_ = 0;
  CallPaths paths_;
  Dictionary& dictionary_;
  std::unordered_map<uint64_t, StackId> stacks_;
  std::unordered_map<void*, FrameId> frames_;
  std::unordered_map<uint64_t, FrameId> python_frames_;
  std::unordered_map<uintptr_t, ModuleId> modules_;
  std::map<std::vector<FrameId>, StackId> short_stacks_;
  size_t stored_frames_ = 0;
  uint64_t unloads_ = 0;
};

}  // namespace hipsentry
