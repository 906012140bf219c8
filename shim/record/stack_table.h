// Gives each distinct stack an id, and puts it in the dictionary.
#pragma once

#include <array>
#include <map>
#include <span>

#include "shim/record/python_stack.h"
#include "shim/record/unwinder.h"

namespace hipsentry {

/// The calling thread's stack, captured with no lock held.
class CapturedStack {
 public:
  /// Inline, so that the unwinder has one frame less to walk.
  [[gnu::always_inline]] explicit CapturedStack(bool wanted)
      : native_count_(wanted ? unwind(native_) : 0), python_count_(wanted ? capture_python_stack(python_) : 0) {
    digest();
  }

  uint64_t hash() const { return hash_; }
  std::span<void* const> native() const { return {native_.data(), native_count_}; }
  std::span<const PythonFrame> python() const { return {python_.data(), python_count_}; }

 private:
  void digest();

  std::array<void*, 160> native_;
  size_t native_count_;
  std::array<PythonFrame, 64> python_;
  size_t python_count_;
  uint64_t hash_ = 0;
};

/// Not thread-safe.
class StackTable {
 public:
  explicit StackTable(Dictionary& dictionary) : dictionary_(dictionary) {}

  /// Call on the thread that captured the stack, before it has returned from the hook.
  StackId intern(const CapturedStack& stack);

 private:
  void forget_unloaded();
  std::vector<FrameId> frames_of(const CapturedStack& stack, size_t most);
  FrameId native_frame(void* address);
  FrameId python_frame(const PythonFrame& frame);

  Dictionary& dictionary_;
  std::unordered_map<uint64_t, StackId> stacks_;
  std::unordered_map<void*, FrameId> frames_;
  std::unordered_map<uint64_t, FrameId> python_frames_;
  std::unordered_map<uintptr_t, ModuleId> modules_;
  std::map<std::vector<FrameId>, StackId> short_stacks_;
  size_t stored_frames_ = 0;
  uint64_t loads_ = 0;
  uint64_t unloads_ = 0;
};

}  // namespace hipsentry
