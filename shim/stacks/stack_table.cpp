#include "shim/stacks/stack_table.h"

#include <algorithm>
#include <utility>

#include "shim/interpose/fork_shield.h"
#include "shim/interpose/routing.h"
#include "shim/stacks/hashing.h"
#include "shim/stacks/own_stack.h"
#include "tracer/base/text.h"
#include "tracer/system/keep_errno.h"

namespace hipsentry {
namespace {

/// How many groups of Python frames go in front of each native frame, and how many after the last.
///
/// Each call of the evaluation loop runs one group. A compiler may move parts of that loop out of its symbol, so
/// groups that are left over go to the stretches of interpreter frames where no loop was recognised.
std::vector<size_t> place_groups(const PythonInterpreter& python, std::span<void* const> native, size_t groups) {
  std::vector<size_t> places(native.size() + 1);
  std::vector<size_t> stretches_without_loop;
  std::optional<size_t> first_interpreter_frame;
  NativeRole before = NativeRole::kOther;
  bool stretch_has_loop = false;
  for (size_t i = 0; i < native.size(); before = python.role_of(native[i++])) {
    const NativeRole role = python.role_of(native[i]);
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

/// Most of a PyTorch program's native frames are the interpreter's own, between one Python function and the next. The
/// Python stack and the depth already tell those apart, so they need not be read to recognise a stack.
void drop_links_between_python_frames(const PythonInterpreter& python, std::vector<void* const*>& links) {
  const auto is_loop = [&](void* const* link) { return python.role_of(*link) == NativeRole::kEvaluationLoop; };
  const auto innermost = std::find_if(links.begin(), links.end(), is_loop);
  if (innermost == links.end()) return;
  const auto past_outermost = std::find_if(links.rbegin(), links.rend(), is_loop).base();
  const auto is_interpreters = [&](void* const* link) {
    return python.role_of(*link) != NativeRole::kOther || is_on_own_stack(*link);  // The latter is a frame pointer.
  };
  links.erase(std::remove_if(innermost + 1, past_outermost, is_interpreters), past_outermost);
}

/// "MulBackward0", as PyTorch prints it.
std::string node_name(const BackwardNode& node) {
  constexpr size_t kLongest = 200;
  if (node.type == nullptr) return "";
  std::string name = demangle(std::string("_Z") + node.type->name());
  for (const std::string_view prefix : names("torch::", "autograd::", "generated::")) {
    if (name.starts_with(prefix)) name.erase(0, prefix.size());
  }
  return abbreviate(name, kLongest);
}

template <class Entry>
auto add_under_lock(Table<Entry>& table, Entry entry) {
  const CallLock lock;
  return table.add(std::move(entry));
}

}  // namespace

/// The calling thread's stack. Capture it with no lock held. Without an unwinder, it has no native frames.
struct StackTable::CapturedStack {
  CapturedStack(const Unwinder* unwinder, const StackTable& table, Address interrupted = {})
      : node(table.running_node()) {
    // One call of the program's must have one stack, whichever way it took through the shim.
    const size_t depth = unwinder != nullptr ? unwinder->unwind(addresses) : 0;
    void** end = std::remove_if(addresses.data(), addresses.data() + depth, is_shim_code);
    const auto is_interrupted = [&](void* address) {
      return !interrupted.is_null() && interrupted - Address::of(address) <= 1;
    };
    void** first = std::find_if(addresses.data(), end, is_interrupted);
    // A frame's line is that of the byte before its address, as befits a return address.
    if (first != end) *first = (interrupted + 1).pointer();
    native = {first != end ? first : addresses.data(), end};
    if (table.python_) python = {frames.data(), table.python_->capture_stack(frames)};
    for (void* address : native) hash = mix(hash, Address::of(address).value);
    for (const PythonFrame& frame : python) hash = mix(hash, frame.identity);
  }

  std::array<void*, 160> addresses;
  std::array<PythonFrame, kMostPythonFrames> frames;
  std::span<void* const> native;
  std::span<const PythonFrame> python;
  BackwardNode node;
  uint64_t hash = node.hash();
};

StackId StackTable::identify(const CallPaths::Start& start) {
  const bool same_libraries = loads_ == library_loads.load(std::memory_order_relaxed);
  const StackId known = same_libraries ? paths_.recognise(start) : CallPaths::kUnknown;
  return known != CallPaths::kUnknown ? known : unwind(start);
}

StackId StackTable::unwind(const CallPaths::Start& start) {
  const KeepErrno keep_errno;
  const CallLock::Pause pause;
  const ForkShield shield;
  find_own_stack();
  const CapturedStack stack(&unwinder_, *this);
  StackId id{};
  {
    const Lock tables(mutex_);
    forget_unloaded();
    id = intern(stack);
    const CallLock lock;
    if (!paths_.is_worth_learning(start, id)) return id;
  }
  std::vector<void* const*> links = unwinder_.find_frame_links(stack.native.size());
  // Python frames past the limit are not in the hash.
  if (!stack.python.empty() && stack.python.size() < kMostPythonFrames)
    drop_links_between_python_frames(*python_, links);
  const CallLock lock;
  paths_.learn(start, links, id);
  return id;
}

StackId StackTable::identify_line(const CallPaths::Start& start) {
  if (start.python == 0) return identify(start);
  const std::optional<StackId> known = known_line(start.python);
  return known ? *known : learn_line(start.python);
}

std::optional<StackId> StackTable::known_line(uint64_t hash) const {
  const Lines* lines = lines_.load(std::memory_order_acquire);
  return lines != nullptr ? lines->find(mix(hash, 0)) : std::nullopt;
}

StackId StackTable::learn_line(uint64_t hash) {
  const StackId id = intern_python_frames();
  if (lines_ == nullptr) lines_ = new Lines;
  lines_.load()->put(mix(hash, 0), id);
  return id;
}

void StackTable::note_node(const void* node) {
  if (!forward_lines_.is_open() || !python_) return note_node_under_lock(node);
  const std::optional<StackId> line = known_line(python_->likely_hash_of_stack());
  line ? forward_lines_.put(key_of_node(node), *line) : note_node_under_lock(node);
}

/// For a line that is new, or a thread without Python frames.
void StackTable::note_node_under_lock(const void* node) {
  const RunningNode outside_the_backward_pass(nullptr);
  const CallPaths::Start start = here();
  PythonInterpreter::forget_last_hash();  // Or a later node at this place would be taken for part of this call.
  const CallLock lock;
  const StackId line = identify_line(start);
  forward_lines_.open();
  forward_lines_.put(key_of_node(node), line);
}

BackwardNode StackTable::describe_node(const void* node) const {
  const std::type_info* type = dynamic_type_of(node);
  if (type == nullptr) return {};
  return {type, forward_lines_.find(key_of_node(node)).value_or(StackId{})};
}

StackId StackTable::identify_interrupted(const void* place) {
  const ForkShield shield;
  const CapturedStack stack(&unwinder_, *this, Address::of(place));
  const Lock tables(mutex_);
  forget_unloaded();
  return intern(stack);
}

StackId StackTable::intern_python_frames() {
  const KeepErrno keep_errno;
  const CallLock::Pause pause;
  const ForkShield shield;
  const CapturedStack stack(nullptr, *this);
  const Lock tables(mutex_);
  return intern(stack);
}

StackId StackTable::intern(const CapturedStack& stack) {
  if (const auto known = stacks_.find(stack.hash); known != stacks_.end()) return known->second;

  // Past this budget, new stacks keep only their innermost frames, and in the end none.
  constexpr size_t kMostStacks = 32 << 10;
  constexpr size_t kMostStoredFrames = 2 << 20;
  constexpr size_t kMostShortStacks = 4 << 10;
  constexpr size_t kShortStack = 4;
  static_assert(kMostStacks + kMostShortStacks < ForwardLines::kMostStacks);
  if (stored_stacks_ < kMostStacks && stored_frames_ < kMostStoredFrames) {
    std::vector<FrameId> frames = frames_of(stack, SIZE_MAX);
    if (frames.empty() && stack.node.type != nullptr) frames.push_back(node_frame(stack.node));
    ++stored_stacks_;
    stored_frames_ += frames.size();
    return stacks_[stack.hash] = add_under_lock(
               dictionary_.stacks,
               {.frames = std::move(frames), .node = node_name(stack.node), .forward = stack.node.forward});
  }
  if (short_stacks_.size() >= kMostShortStacks) return {};
  const auto [entry, fresh] = short_stacks_.try_emplace(frames_of(stack, kShortStack));
  if (fresh) entry->second = add_under_lock(dictionary_.stacks, {.frames = entry->first});
  return entry->second;
}

/// Once a library has been unloaded, an address may be in another.
void StackTable::forget_unloaded() {
  const uint64_t loads = library_loads;
  if (loads_ == loads) return;  // Only a thread that has `mutex_` changes it.
  const uint64_t unloads = LoadedObject::unloads();
  const bool any_unloaded = std::exchange(unloads_, unloads) != unloads;
  if (any_unloaded) {
    stacks_.clear();
    frames_.clear();
    modules_.clear();
  }
  const CallLock lock;
  if (any_unloaded) paths_ = {};
  loads_ = loads;
}

std::vector<FrameId> StackTable::frames_of(const CapturedStack& stack, size_t most) {
  std::vector<FrameId> frames;
  const auto add = [&](FrameId frame) {
    if (frame != FrameId{}) frames.push_back(frame);
  };
  auto python = stack.python.begin();
  const auto groups =
      std::count_if(python, stack.python.end(), [](const PythonFrame& frame) { return frame.ends_group; });
  const std::vector<size_t> places = python_ ? place_groups(*python_, stack.native, static_cast<size_t>(groups))
                                             : std::vector<size_t>(stack.native.size());
  for (size_t i = 0; i < stack.native.size() && frames.size() < most; ++i) {
    for (size_t left = places[i]; left > 0; ++python) {
      add(python_frame(*python));
      if (python->ends_group) --left;
    }
    add(native_frame(stack.native[i]));
  }
  for (; python != stack.python.end() && frames.size() < most; ++python) add(python_frame(*python));
  frames.resize(std::min(frames.size(), most));
  frames.shrink_to_fit();
  return frames;
}

FrameId StackTable::python_frame(const PythonFrame& frame) {
  constexpr size_t kMostPythonLines = 16 << 10;
  if (const auto known = python_frames_.find(frame.identity); known != python_frames_.end()) return known->second;
  if (python_frames_.size() >= kMostPythonLines) return {};
  const std::optional<Source> source = python_->describe(frame);
  return python_frames_[frame.identity] =
             source ? add_under_lock(dictionary_.frames, {.python = true, .sources = {*source}}) : FrameId{};
}

FrameId StackTable::node_frame(const BackwardNode& node) {
  FrameId& frame = python_frames_[Address::of(node.type).value];
  if (frame == FrameId{}) frame = add_under_lock(dictionary_.frames, {.sources = {{node_name(node)}}});
  return frame;
}

FrameId StackTable::native_frame(void* address) {
  const auto [entry, fresh] = frames_.try_emplace(address);
  if (!fresh) return entry->second;
  Frame frame{.offset = Address::of(address)};
  if (const auto object = LoadedObject::containing(address)) {
    ModuleId& module = modules_[object->base()];
    if (module == ModuleId{}) {
      module = add_under_lock(dictionary_.modules,
                              {.path = object->real_path(), .build_id = object->build_id(), .base = {object->base()}});
    }
    frame = {.module = module, .offset = frame.offset - object->base()};
  }
  return entry->second = add_under_lock(dictionary_.frames, frame);
}

}  // namespace hipsentry
