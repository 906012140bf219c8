// Gives each distinct stack an id, and puts it in the dictionary.
#pragma once

#include <array>
#include <map>
#include <span>

#include "tracer/dictionary.h"

namespace hipsentry {

/// The calling thread's stack, captured with no lock held.
class CapturedStack {
 public:
  CapturedStack();

  uint64_t hash() const { return hash_; }
  std::span<void* const> native() const { return {native_.data(), native_count_}; }

 private:
  std::array<void*, 160> native_;
  size_t native_count_;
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

  Dictionary& dictionary_;
  std::unordered_map<uint64_t, StackId> stacks_;
  std::unordered_map<void*, FrameId> frames_;
  std::unordered_map<uintptr_t, ModuleId> modules_;
  std::map<std::vector<FrameId>, StackId> short_stacks_;
  size_t stored_frames_ = 0;
  uint64_t loads_ = 0;
  uint64_t unloads_ = 0;
};

}  // namespace hipsentry
