#include "shim/record/stack_table.h"

#include <algorithm>
#include <utility>

#include "shim/interpose/fork_shield.h"
#include "shim/interpose/routing.h"
#include "shim/record/hashing.h"
#include "tracer/system/keep_errno.h"

namespace hipsentry {
namespace {

/// How many groups of Python frames go in front of each native frame, and how many after the last.
///
/// Each call of the evaluation loop runs one group. A compiler may move parts of that loop out of its symbol, so
/// groups that are left over go to the stretches of interpreter frames where no loop was recognised.
std::vector<size_t> place_groups(std::span<void* const> native, size_t groups) {
  std::vector<size_t> places(native.size() + 1);
  std::vector<size_t> stretches_without_loop;
  std::optional<size_t> first_interpreter_frame;
  NativeRole before = NativeRole::kOther;
  bool stretch_has_loop = false;
  for (size_t i = 0; i < native.size(); before = role_of(native[i++])) {
    const NativeRole role = role_of(native[i]);
    if (role != NativeRole::kOther && before == NativeRole::kOther) {
      stretches_without_loop.push_back(i);
      stretch_has_loop = false;
      if (!first_interpreter_frame) first_interpreter_frame = i;
    }
    if (role != NativeRole::kEvaluationLoop || groups == 0) continue;
    if (!std::exchange(stretch_has_loop, true)) stretches_without_loop.pop_back();
    ++places[i];
    --groups;
  }
  for (size_t i = 0; i < stretches_without_loop.size() && groups > 0; ++i, --groups)
    ++places[stretches_without_loop[i]];
  places[first_interpreter_frame.value_or(native.size())] += groups;
  return places;
}

}  // namespace

CapturedStack::CapturedStack() : native_count_(unwind(native_)), python_count_(capture_python_stack(python_)) {
  // One call of the program's must have one stack, whichever way it took through the shim.
  native_count_ = static_cast<size_t>(std::remove_if(native_.data(), native_.data() + native_count_, is_shim_code) -
                                      native_.data());
  for (void* address : native()) hash_ = mix(hash_, Address::of(address).value);
  for (const PythonFrame& frame : python()) hash_ = mix(hash_, frame.identity);
}

StackId StackTable::recognise(const CallPaths::Start& start) {
  if (loads_ != library_loads.load(std::memory_order_relaxed)) [[unlikely]]
    return CallPaths::kUnknown;
  return paths_.recognise(start);
}

StackId StackTable::unwind_from(const CallPaths::Start& start) {
  const KeepErrno keep_errno;
  const CallLock::Pause pause;
  const ForkShield shield;
  find_own_stack();
  const CapturedStack stack;
  StackId id{};
  {
    const CallLock lock;
    if (loads_ != library_loads.load(std::memory_order_relaxed)) forget_unloaded();
    id = intern(stack);
    if (!paths_.is_worth_learning(start, id)) return id;
  }
  const std::vector<void* const*> links = find_frame_links(stack.native().size());
  const CallLock lock;
  paths_.learn(start, links, id);
  return id;
}

StackId StackTable::intern(const CapturedStack& stack) {
  if (const auto known = stacks_.find(stack.hash()); known != stacks_.end()) return known->second;

  // Past this budget, new stacks keep only their innermost frames, and in the end none.
  constexpr size_t kMostStacks = 32 << 10;
  constexpr size_t kMostStoredFrames = 2 << 20;
  constexpr size_t kMostShortStacks = 4 << 10;
  constexpr size_t kShortStack = 4;
  if (dictionary_.stacks.size() < kMostStacks && stored_frames_ < kMostStoredFrames) {
    std::vector<FrameId> frames = frames_of(stack, SIZE_MAX);
    stored_frames_ += frames.size();
    return stacks_[stack.hash()] = dictionary_.stacks.add({.frames = std::move(frames)});
  }
  if (short_stacks_.size() >= kMostShortStacks) return {};
  const auto [entry, fresh] = short_stacks_.try_emplace(frames_of(stack, kShortStack));
  if (fresh) entry->second = dictionary_.stacks.add({.frames = entry->first});
  return entry->second;
}

void StackTable::forget_unloaded() {
  loads_ = library_loads;
  const uint64_t unloads = LoadedObject::unloads();
  if (std::exchange(unloads_, unloads) == unloads) return;
  // An address may now be in another library.
  paths_ = {};
  stacks_.clear();
  frames_.clear();
  modules_.clear();
}

std::vector<FrameId> StackTable::frames_of(const CapturedStack& stack, size_t most) {
  std::vector<FrameId> frames;
  const auto add = [&](FrameId frame) {
    if (frame != FrameId{}) frames.push_back(frame);
  };
  auto python = stack.python().begin();
  const auto groups =
      std::count_if(python, stack.python().end(), [](const PythonFrame& frame) { return frame.ends_group; });
  const std::vector<size_t> places = place_groups(stack.native(), static_cast<size_t>(groups));
  for (size_t i = 0; i < stack.native().size() && frames.size() < most; ++i) {
    for (size_t left = places[i]; left > 0; ++python) {
      add(python_frame(*python));
      if (python->ends_group) --left;
    }
    add(native_frame(stack.native()[i]));
  }
  for (; python != stack.python().end() && frames.size() < most; ++python) add(python_frame(*python));
  frames.resize(std::min(frames.size(), most));
  frames.shrink_to_fit();
  return frames;
}

FrameId StackTable::python_frame(const PythonFrame& frame) {
  constexpr size_t kMostPythonLines = 16 << 10;
  if (const auto known = python_frames_.find(frame.identity); known != python_frames_.end()) return known->second;
  if (python_frames_.size() >= kMostPythonLines) return {};
  const std::optional<Source> source = describe(frame);
  return python_frames_[frame.identity] =
             source ? dictionary_.frames.add({.python = true, .sources = {*source}}) : FrameId{};
}

FrameId StackTable::native_frame(void* address) {
  const auto [entry, fresh] = frames_.try_emplace(address);
  if (!fresh) return entry->second;
  Frame frame{.offset = Address::of(address)};
  if (const auto object = LoadedObject::containing(address)) {
    ModuleId& module = modules_[object->base()];
    if (module == ModuleId{}) {
      module = dictionary_.modules.add(
          {.path = object->real_path(), .build_id = object->build_id(), .base = {object->base()}});
    }
    frame = {.module = module, .offset = frame.offset - object->base()};
  }
  return entry->second = dictionary_.frames.add(frame);
}

}  // namespace hipsentry
