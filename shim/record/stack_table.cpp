#include "shim/record/stack_table.h"

#include <utility>

#include "shim/interpose/routing.h"
#include "shim/record/unwinder.h"

namespace hipsentry {
namespace {

uint64_t mix(uint64_t left, uint64_t right) {
  const auto product = static_cast<__uint128_t>(left ^ 0xa0761d6478bd642f) * (right ^ 0xe7037ed1a0b428db);
  return static_cast<uint64_t>(product >> 64) ^ static_cast<uint64_t>(product);
}

}  // namespace

CapturedStack::CapturedStack() : native_count_(unwind(native_)) {
  for (void* address : native()) hash_ = mix(hash_, Address::of(address).value);
}

StackId StackTable::intern(const CapturedStack& stack) {
  if (loads_ != library_loads.load(std::memory_order_relaxed)) forget_unloaded();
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
  stacks_.clear();
  frames_.clear();
  modules_.clear();
}

std::vector<FrameId> StackTable::frames_of(const CapturedStack& stack, size_t most) {
  std::vector<FrameId> frames;
  for (void* address : stack.native()) {
    if (frames.size() == most) break;
    if (const FrameId frame = native_frame(address); frame != FrameId{}) frames.push_back(frame);
  }
  frames.shrink_to_fit();
  return frames;
}

/// The shim's own frames have no id.
FrameId StackTable::native_frame(void* address) {
  const auto [entry, fresh] = frames_.try_emplace(address);
  if (!fresh) return entry->second;
  Frame frame{.offset = Address::of(address)};
  if (const auto object = LoadedObject::containing(address)) {
    if (object->is_shim()) return {};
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
