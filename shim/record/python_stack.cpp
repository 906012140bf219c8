#include "shim/record/python_stack.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <atomic>
#include <bit>
#include <cstring>

#include "shim/interpose/loaded_object.h"
#include "shim/record/hashing.h"
#include "tracer/text.h"

namespace hipsentry {
namespace {

/// Where a release build for x86-64 keeps things. Zero marks what a version does not have.
struct PythonLayout {
  std::string_view version;
  bool free_threaded;
  // In the thread's state. Python 3.11 and 3.12 have one more pointer to follow.
  uint16_t top, top_in_cframe;
  bool has_cframe;
  // In a frame.
  uint16_t previous, code, instruction, owner, is_entry;
  // In a code object. No two have the same serial number, co_version, until the numbers run out and all get zero.
  uint16_t bytecode, first_line, filename, name, serial;
  // In any object, and in a string.
  uint16_t type, length, state, ascii_data, other_data, kind_shift;
};

// clang-format off
constexpr std::array<PythonLayout, 9> kPythonLayouts = {{
    {"3.9.",  false, 24, 0, false, 24, 32, 104,  0,  0,   0, 40, 104, 112,   0,  8, 16, 32, 48, 72, 2},
    {"3.10.", false, 24, 0, false, 24, 32,  96,  0,  0,   0, 40, 104, 112,   0,  8, 16, 32, 48, 72, 2},
    {"3.11.", false, 56, 8, true,  48, 32,  56,  0, 68, 184, 72, 112, 120,   0,  8, 16, 32, 48, 72, 2},
    {"3.12.", false, 56, 0, true,   8,  0,  56, 70,  0,   0, 68, 112, 120,  92,  8, 16, 32, 40, 56, 2},
    {"3.13.", false, 72, 0, false,  8,  0,  56, 70,  0,   0, 68, 112, 120,  92,  8, 16, 32, 40, 56, 2},
    {"3.13.", true,  72, 0, false,  8,  0,  56, 70,  0,   0, 84, 128, 136, 108, 24, 32, 48, 56, 72, 2},
    {"3.14.", false, 72, 0, false,  8,  0,  56, 74,  0,   0, 68, 112, 120,  92,  8, 16, 32, 40, 56, 2},
    {"3.14.", true,  72, 0, false,  8,  0,  56, 78,  0,   0, 84, 128, 136, 108, 24, 32, 48, 56, 72, 8},
    {"3.15.", false, 72, 0, false,  8,  0,  56, 74,  0,   0, 68, 112, 120,  92,  8, 16, 32, 40, 56, 2},
}};
// clang-format on

template <class T = const char*>
T member(const char* object, size_t offset) {
  T value;
  std::memcpy(&value, object + offset, sizeof value);
  return value;
}

/// Visits the innermost frames, each with what it runs: null for one of the interpreter's own, and not always a code
/// object. The visitor says whether a frame counts.
template <class Visitor>
void walk(const PythonLayout& layout, const char* frame, Visitor visit) {
  constexpr int kOwnedByInterpreter = 3;
  constexpr uintptr_t kTagBits = 3;
  for (size_t left = kMostPythonFrames; frame != nullptr; frame = member(frame, layout.previous)) {
    const bool hidden = layout.owner != 0 && frame[layout.owner] >= kOwnedByInterpreter;
    const uintptr_t code = hidden ? 0 : member<uintptr_t>(frame, layout.code) & ~kTagBits;
    if (visit(frame, reinterpret_cast<const char*>(code)) && --left == 0) break;
  }
}

/// From 3.12 on, the frames differ only in where they have their owner.
constexpr const PythonLayout& kLateLayout = kPythonLayouts.back();
static_assert(std::all_of(kPythonLayouts.begin(), kPythonLayouts.end(), [](const PythonLayout& one) {
  return one.serial == 0 || (one.owner != 0 && one.previous == kLateLayout.previous && one.code == kLateLayout.code &&
                             one.instruction == kLateLayout.instruction);
}));

/// A walk waits for each frame before it knows the next. But a thread's frames mostly lie where they lay before, so
/// they can all be fetched at once. These addresses are never read.
class FramePlaces {
 public:
  [[gnu::always_inline]] void prefetch() const {
    for (size_t depth = 0; depth < deepest_; depth += 2) {
      __builtin_prefetch(places_[depth]);
      __builtin_prefetch(places_[depth + 1]);
    }
  }

  void note(size_t depth, const char* frame) { places_[depth % kMost] = frame + kLateLayout.previous; }
  void note_depth(size_t depth) { deepest_ = std::max(deepest_, std::min(depth, kMost)); }

 private:
  static constexpr size_t kMost = 32;

  size_t deepest_ = 0;
  std::array<const char*, kMost> places_{};
};

[[gnu::tls_model("initial-exec")]] constinit thread_local FramePlaces frame_places;

struct Interpreter {
  PythonLayout layout;
  LoadedObject library;
  const char* (*this_thread_state)() = nullptr;
  int (*is_finalizing)() = nullptr;
  int (*line_at)(const char* code, int offset) = nullptr;
  int (*offset_of)(const char* frame) = nullptr;
  const void* code_type = nullptr;

  bool find_functions() {
    return library.find(this_thread_state, "PyGILState_GetThisThreadState") &&
           library.find(line_at, "PyCode_Addr2Line") && library.find(code_type, "PyCode_Type") &&
           (library.find(is_finalizing, "Py_IsFinalizing") || library.find(is_finalizing, "_Py_IsFinalizing")) &&
           (layout.owner == 0 || library.find(offset_of, "PyUnstable_InterpreterFrame_GetLasti"));
  }

  int offset_in(const char* frame, const char* code) const {
    if (offset_of != nullptr) return offset_of(frame);
    if (layout.bytecode != 0) return static_cast<int>(member(frame, layout.instruction) - (code + layout.bytecode));
    return member<int>(frame, layout.instruction) * (layout.version == "3.10." ? 2 : 1);
  }

  /// A string's characters, each of `width` bytes. Empty unless they follow the object, as those of names do.
  std::string_view characters(const char* string, size_t& width) const {
    const uint32_t state = member<uint32_t>(string, layout.state) >> layout.kind_shift;
    const bool compact = (state & 8) != 0;
    const bool ascii = (state & 16) != 0;
    width = state & 7;
    if (!compact || (width != 1 && width != 2 && width != 4)) return {};
    return {string + (ascii ? layout.ascii_data : layout.other_data), member<size_t>(string, layout.length) * width};
  }

  std::string text_of(const char* string) const {
    constexpr size_t kLongest = 1024;
    size_t width = 0;
    const std::string_view raw = characters(string, width);
    std::string text;
    for (size_t at = 0; at < raw.size() && text.size() < kLongest; at += width) {
      char32_t character = 0;
      std::memcpy(&character, &raw[at], width);
      append_utf8(text, character);
    }
    return text;
  }

  [[gnu::noinline]] uint64_t identity_of(const char* code, int offset) const {
    size_t width = 0;
    const std::string_view file = characters(member(code, layout.filename), width);
    uint64_t ending = 0;
    if (file.size() >= 2 * sizeof ending)
      ending = member<uint64_t>(file.data(), file.size() - 16) + 31 * member<uint64_t>(file.data(), file.size() - 8);
    // Code from exec() has no file to tell its versions apart, so it pays for the line itself.
    if (file.size() < 2 * sizeof ending || file.starts_with('<')) {
      ending = std::hash<std::string_view>{}(file) +
               std::hash<std::string_view>{}(characters(member(code, layout.name), width)) +
               static_cast<uint64_t>(line_at(code, offset));
    }
    const uint64_t place = uint64_t{member<uint32_t>(code, layout.first_line)} << 32 | static_cast<uint32_t>(offset);
    return mix(mix(Address::of(code).value, place),
               mix(Address::of(member(code, layout.name)).value, ending + file.size()));
  }

  bool is_code(const char* object) const { return member<const void*>(object, layout.type) == code_type; }

  const char* innermost_frame() const {
    const char* state = this_thread_state();
    // At shutdown, the main thread frees the other threads' frames.
    if (state == nullptr || is_finalizing() != 0) return nullptr;
    const char* frame = member(state, layout.top);
    return layout.has_cframe && frame != nullptr ? member(frame, layout.top_in_cframe) : frame;
  }

  [[gnu::noinline]] uint64_t hash_by_identity(const char* innermost) const {
    uint64_t hash = 0;
    walk(layout, innermost, [&](const char* frame, const char* code) {
      if (code == nullptr || !is_code(code)) return false;
      hash = std::rotl(hash, 7) + identity_of(code, offset_in(frame, code));
      return true;
    });
    return hash;
  }

  /// Only a frame that the interpreter owns runs anything but a code object. Asking would cost another cache line.
  uint64_t hash_by_serial(const char* innermost) const {
    PythonLayout late = kLateLayout;  // What the compiler knows of it makes the loop half as long.
    late.owner = std::max<uint16_t>(layout.owner, 1);
    const size_t serial_place = layout.serial;
    uint64_t hash = 0;
    bool numbered = true;
    size_t depth = 0;
    frame_places.prefetch();
    walk(late, innermost, [&](const char* frame, const char* code) {
      frame_places.note(depth++, frame);
      if (code == nullptr) return false;
      const uint64_t serial = member<uint32_t>(code, serial_place);
      if (serial == 0) [[unlikely]]
        numbered = false;
      hash = (hash + member<uint64_t>(frame, late.instruction)) * 0x9e3779b97f4a7c15 + serial * 0x61c88647;
      return true;
    });
    frame_places.note_depth(depth);
    return numbered ? hash : hash_by_identity(innermost);
  }
};

std::atomic<const Interpreter*> interpreter = nullptr;

}  // namespace

std::optional<std::string> find_python() {
  for (const LoadedObject& library : interpreter == nullptr ? LoadedObject::all() : std::vector<LoadedObject>{}) {
    const auto version_of = reinterpret_cast<const char* (*)()>(library.symbol("Py_GetVersion"));
    if (version_of == nullptr) continue;
    const std::string_view version = version_of();
    const std::string_view number = version.substr(0, version.find(' '));
    const bool free_threaded = version.find("free-threading") != std::string_view::npos;
    // Layouts still change in alpha and beta releases. Before 3.13 they also differ in builds that trace references.
    const bool traces_references =
        library.symbol("_Py_ForgetReference") != nullptr && library.symbol("Py_IsFinalizing") == nullptr;
    const bool settled = number.find_first_of("ab") == std::string_view::npos && !traces_references;
    for (const PythonLayout& layout : kPythonLayouts) {
      Interpreter found{layout, library};
      if (!settled || !version.starts_with(layout.version) || layout.free_threaded != free_threaded ||
          !found.find_functions())
        continue;
      // It must stay loaded now.
      if (!library.name().empty() && dlopen(library.name().data(), RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE) == nullptr)
        break;
      interpreter = new Interpreter(found);
      return std::nullopt;
    }
    return fmt::format("this Python ({}{}) is not one that hipsentry can read, so stacks have no Python lines", number,
                       free_threaded ? ", free-threaded" : "");
  }
  return std::nullopt;
}

size_t capture_python_stack(std::span<PythonFrame, kMostPythonFrames> frames) {
  const Interpreter* python = interpreter.load(std::memory_order_acquire);
  if (python == nullptr) return 0;
  const PythonLayout& layout = python->layout;
  size_t count = 0;
  walk(layout, python->innermost_frame(), [&](const char* frame, const char* code) {
    if (code == nullptr && count > 0) frames[count - 1].ends_group = true;
    if (code == nullptr || !python->is_code(code)) return false;
    const int offset = python->offset_in(frame, code);
    const bool ends_group = layout.is_entry != 0 ? frame[layout.is_entry] != 0 : layout.owner == 0;
    frames[count++] = {code, offset, ends_group, python->identity_of(code, offset)};
    return true;
  });
  return count;
}

[[gnu::hot, gnu::flatten, gnu::noinline]] uint64_t hash_python_stack() {
  const Interpreter* python = interpreter.load(std::memory_order_acquire);
  const char* frame = python != nullptr ? python->innermost_frame() : nullptr;
  if (frame == nullptr) return 0;
  return python->layout.serial != 0 ? python->hash_by_serial(frame) : python->hash_by_identity(frame);
}

std::optional<Source> describe(const PythonFrame& frame) {
  const Interpreter& python = *interpreter;
  const int line = python.line_at(frame.code, frame.offset);
  Source source{python.text_of(member(frame.code, python.layout.name)),
                python.text_of(member(frame.code, python.layout.filename)), static_cast<uint32_t>(std::max(line, 0))};
  // From 3.13, a call of a class runs under a trampoline, which is named after __init__ in place of a file too.
  if (line <= 0 && source.file == source.function) return std::nullopt;
  return source;
}

NativeRole role_of(const void* return_address) {
  const Interpreter* python = interpreter;
  if (python == nullptr || !python->library.contains(return_address)) return NativeRole::kOther;
  static const Range loop = python->library.extent_of("_PyEval_EvalFrameDefault");
  return loop.contains(Address::of(return_address)) ? NativeRole::kEvaluationLoop : NativeRole::kInterpreter;
}

}  // namespace hipsentry
