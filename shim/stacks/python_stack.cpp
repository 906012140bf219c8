#include "shim/stacks/python_stack.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <utf8/unchecked.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "shim/stacks/hashing.h"

namespace hipsentry {
namespace {

template <class T = const char*>
T member(const char* object, size_t offset) {
  T value;
  std::memcpy(&value, object + offset, sizeof value);
  return value;
}

constexpr int kOwnedByInterpreter = 3;

const char* code_of(const char* frame, const PythonLayout& layout) {
  constexpr uintptr_t kTagBits = 3;
  return reinterpret_cast<const char*>(member<uintptr_t>(frame, layout.code) & ~kTagBits);
}

/// Visits the innermost frames, each with what it runs: null for one of the interpreter's own, and not always a code
/// object. The visitor says whether a frame counts.
template <class Visitor>
void walk(const PythonLayout& layout, const char* frame, Visitor visit) {
  for (size_t left = kMostPythonFrames; frame != nullptr; frame = member(frame, layout.previous)) {
    const bool hidden = layout.owner != 0 && frame[layout.owner] >= kOwnedByInterpreter;
    if (visit(frame, hidden ? nullptr : code_of(frame, layout)) && --left == 0) break;
  }
}

/// From 3.12 on, the frames differ only in where they have their owner.
constexpr const PythonLayout& kLateLayout = kPythonLayouts.back();
static_assert(std::all_of(kPythonLayouts.begin(), kPythonLayouts.end(), [](const PythonLayout& one) {
  return one.serial == 0 || (one.owner != 0 && one.previous == kLateLayout.previous && one.code == kLateLayout.code &&
                             one.instruction == kLateLayout.instruction);
}));

const char* caller_of(const char* frame) { return member(frame, kLateLayout.previous); }
uint64_t instruction_of(const char* frame) { return member<uint64_t>(frame, kLateLayout.instruction); }

/// What the thread's last walk by serial numbers found. The interpreter's own frames count as callers here.
struct LastWalk {
  struct Place {
    const char* frame;
    uint64_t instruction;
  };

  /// Each frame leads to the next, so a walk waits for memory at every one. But most lie where they did in the last
  /// walk, and those places can all be fetched at once.
  void prefetch(size_t owner) const {
    for (const Place& caller : std::span(callers).first(length)) {
      __builtin_prefetch(caller.frame);
      __builtin_prefetch(caller.frame + owner);
    }
  }

  /// Whether the frame has only gone forward since, and its nearest callers are where they were. It reads no frame
  /// before it has seen that a live one leads there.
  bool seems_same_call(const char* frame) const {
    constexpr size_t kCompared = 8;
    if (frame != innermost.frame || instruction_of(frame) < innermost.instruction) return false;
#pragma GCC unroll 8
    for (const Place& caller : std::span(callers).first<kCompared>()) {
      if (caller_of(frame) != caller.frame) return false;
      frame = caller.frame;
      if (frame == nullptr) break;
      if (instruction_of(frame) != caller.instruction) return false;
    }
    return true;
  }

  Place innermost{};  ///< Its frame is null if the rest is not valid.
  uint64_t hash_of_callers = 0;
  size_t length = 0;
  std::array<Place, kMostPythonFrames> callers{};  ///< The nearest first. A null frame ends them.
};
constinit thread_local LastWalk last_walk;

/// Mixes the frame into the hash. False if its code has no serial number. From 3.12, every frame that is not the
/// interpreter's own runs a code object, so its type need not be read.
bool add_by_serial(uint64_t& hash, const char* frame, const PythonLayout& layout) {
  if (frame[layout.owner] >= kOwnedByInterpreter) return true;
  const uint64_t serial = member<uint32_t>(code_of(frame, kLateLayout), layout.serial);
  hash = (hash + instruction_of(frame)) * 0x9e3779b97f4a7c15 + serial * 0x61c88647;
  return serial != 0;
}

}  // namespace

bool PythonInterpreter::find_functions() {
  evaluation_loop_ = library_.extent_of("_PyEval_EvalFrameDefault");
  return library_.find(this_thread_state_, "PyGILState_GetThisThreadState") &&
         library_.find(line_at_, "PyCode_Addr2Line") && library_.find(code_type_, "PyCode_Type") &&
         (library_.find(is_finalizing_, "Py_IsFinalizing") || library_.find(is_finalizing_, "_Py_IsFinalizing")) &&
         (layout_.owner == 0 || library_.find(offset_of_, "PyUnstable_InterpreterFrame_GetLasti"));
}

int PythonInterpreter::offset_in(const char* frame, const char* code) const {
  if (offset_of_ != nullptr) return offset_of_(frame);
  if (layout_.bytecode != 0) return static_cast<int>(member(frame, layout_.instruction) - (code + layout_.bytecode));
  return member<int>(frame, layout_.instruction) * (layout_.version == "3.10." ? 2 : 1);
}

/// A string's characters, each of `width` bytes. Empty unless they follow the object, as those of names do.
std::string_view PythonInterpreter::characters(const char* string, size_t& width) const {
  const uint32_t state = member<uint32_t>(string, layout_.state) >> layout_.kind_shift;
  const bool compact = (state & 8) != 0;
  const bool ascii = (state & 16) != 0;
  width = state & 7;
  if (!compact || (width != 1 && width != 2 && width != 4)) return {};
  return {string + (ascii ? layout_.ascii_data : layout_.other_data), member<size_t>(string, layout_.length) * width};
}

std::string PythonInterpreter::text_of(const char* string) const {
  constexpr size_t kLongest = 1024;
  size_t width = 0;
  const std::string_view raw = characters(string, width);
  std::string text;
  for (size_t at = 0; at < raw.size() && text.size() < kLongest; at += width) {
    char32_t character = 0;
    std::memcpy(&character, &raw[at], width);
    utf8::unchecked::append(character, std::back_inserter(text));
  }
  return text;
}

uint64_t PythonInterpreter::identity_of(const char* code, int offset) const {
  size_t width = 0;
  const std::string_view file = characters(member(code, layout_.filename), width);
  uint64_t ending = 0;
  if (file.size() >= 2 * sizeof ending)
    ending = member<uint64_t>(file.data(), file.size() - 16) + 31 * member<uint64_t>(file.data(), file.size() - 8);
  // Code from exec() has no file to tell its versions apart, so it pays for the line itself.
  if (file.size() < 2 * sizeof ending || file.starts_with('<')) {
    ending = std::hash<std::string_view>{}(file) +
             std::hash<std::string_view>{}(characters(member(code, layout_.name), width)) +
             static_cast<uint64_t>(line_at_(code, offset));
  }
  const uint64_t place = uint64_t{member<uint32_t>(code, layout_.first_line)} << 32 | static_cast<uint32_t>(offset);
  return mix(mix(Address::of(code).value, place),
             mix(Address::of(member(code, layout_.name)).value, ending + file.size()));
}

bool PythonInterpreter::is_code(const char* object) const {
  return member<const void*>(object, layout_.type) == code_type_;
}

const char* PythonInterpreter::innermost_frame() const {
  const char* state = this_thread_state_();
  // At shutdown, the main thread frees the other threads' frames.
  if (state == nullptr || is_finalizing_() != 0) return nullptr;
  const char* frame = member(state, layout_.top);
  return layout_.has_cframe && frame != nullptr ? member(frame, layout_.top_in_cframe) : frame;
}

uint64_t PythonInterpreter::hash_by_identity(const char* innermost) const {
  uint64_t hash = 0;
  walk(layout_, innermost, [&](const char* frame, const char* code) {
    if (code == nullptr || !is_code(code)) return false;
    hash = std::rotl(hash, 7) + identity_of(code, offset_in(frame, code));
    return true;
  });
  return hash;
}

/// This is the shim's busiest loop, so it has the offsets as constants and does without `walk`.
uint64_t PythonInterpreter::hash_by_serial(const char* innermost) const {
  const PythonLayout layout = layout_;
  last_walk.prefetch(layout.owner);
  last_walk.innermost = {};
  uint64_t hash = 0;
  size_t length = 0;
  const auto next_place = [&]() -> LastWalk::Place& {
    return last_walk.callers[std::min(length, kMostPythonFrames - 1)];
  };
  // Every other frame may be the interpreter's own.
  for (const char* frame = caller_of(innermost); frame != nullptr && length < 2 * kMostPythonFrames;
       frame = caller_of(frame), ++length) {
    next_place() = {frame, instruction_of(frame)};
    if (!add_by_serial(hash, frame, layout)) return hash_by_identity(innermost);
  }
  next_place() = {};
  last_walk.length = std::min(length, kMostPythonFrames);
  last_walk.hash_of_callers = hash;
  return hash_with_last_callers(innermost);
}

uint64_t PythonInterpreter::hash_with_last_callers(const char* innermost) const {
  last_walk.innermost = {innermost, instruction_of(innermost)};
  uint64_t hash = last_walk.hash_of_callers;
  return add_by_serial(hash, innermost, layout_) ? hash : hash_by_identity(innermost);
}

std::optional<PythonInterpreter> PythonInterpreter::find(std::string& problem) {
  const char* (*version_of)() = nullptr;
  const auto library =
      LoadedObject::first([&](const LoadedObject& one) { return one.find(version_of, "Py_GetVersion"); });
  if (!library) return std::nullopt;
  const std::string_view version = version_of();
  const std::string_view number = version.substr(0, version.find(' '));
  const bool free_threaded = version.find("free-threading") != std::string_view::npos;
  // Layouts still change in alpha and beta releases. Before 3.13 they also differ in builds that trace references.
  const bool traces_references =
      library->symbol("_Py_ForgetReference") != nullptr && library->symbol("Py_IsFinalizing") == nullptr;
  const bool settled = number.find_first_of("ab") == std::string_view::npos && !traces_references;
  for (const PythonLayout& layout : kPythonLayouts) {
    PythonInterpreter found(layout, *library);
    if (!settled || !version.starts_with(layout.version) || layout.free_threaded != free_threaded ||
        !found.find_functions())
      continue;
    // It must stay loaded now.
    if (library->name().empty() || dlopen(library->name().data(), RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE) != nullptr)
      return found;
  }
  problem = fmt::format("this Python ({}{}) is not one that hipsentry can read, so stacks have no Python lines", number,
                        free_threaded ? ", free-threaded" : "");
  return std::nullopt;
}

size_t PythonInterpreter::capture_stack(std::span<PythonFrame, kMostPythonFrames> frames) const {
  size_t count = 0;
  walk(layout_, innermost_frame(), [&](const char* frame, const char* code) {
    if (code == nullptr && count > 0) frames[count - 1].ends_group = true;
    if (code == nullptr || !is_code(code)) return false;
    const int offset = offset_in(frame, code);
    const bool ends_group = layout_.is_entry != 0 ? frame[layout_.is_entry] != 0 : layout_.owner == 0;
    frames[count++] = {code, offset, ends_group, identity_of(code, offset)};
    return true;
  });
  return count;
}

uint64_t PythonInterpreter::hash_stack() const {
  const char* frame = innermost_frame();
  if (frame == nullptr) return 0;
  return layout_.serial != 0 ? hash_by_serial(frame) : hash_by_identity(frame);
}

uint64_t PythonInterpreter::likely_hash_of_stack() const {
  const char* frame = layout_.serial != 0 ? innermost_frame() : nullptr;
  const bool same_call = frame != nullptr && last_walk.seems_same_call(frame);
  const uint64_t hash = same_call ? hash_with_last_callers(frame) : hash_stack();
  // Being asked at this very instruction again would suggest another call of the function.
  ++last_walk.innermost.instruction;
  return hash;
}

void PythonInterpreter::forget_last_hash() { last_walk.innermost = {}; }

std::optional<Source> PythonInterpreter::describe(const PythonFrame& frame) const {
  const int line = line_at_(frame.code, frame.offset);
  Source source{text_of(member(frame.code, layout_.name)), text_of(member(frame.code, layout_.filename)),
                static_cast<uint32_t>(std::max(line, 0))};
  // From 3.13, a call of a class runs under a trampoline, which is named after __init__ in place of a file too.
  if (line <= 0 && source.file == source.function) return std::nullopt;
  return source;
}

NativeRole PythonInterpreter::role_of(const void* return_address) const {
  if (!library_.contains(return_address)) return NativeRole::kOther;
  return evaluation_loop_.contains(Address::of(return_address)) ? NativeRole::kEvaluationLoop
                                                                : NativeRole::kInterpreter;
}

}  // namespace hipsentry
