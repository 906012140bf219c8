// The calling thread's Python stack, read without the GIL and without linking Python.
//
// PyTorch calls the GPU with its allocator's lock held, which comes after the GIL, so taking the GIL would deadlock.
// None is needed: a thread inside a hook cannot change its own frames, and they keep their code objects alive.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "shim/interpose/loaded_object.h"
#include "shim/stacks/python_layouts.h"
#include "tracer/events/dictionary.h"

namespace hipsentry {

struct PythonFrame {
  const char* code;
  int offset;
  bool ends_group;    ///< The outermost of the frames that one call of the evaluation loop is running.
  uint64_t identity;  ///< The same for the same line, even though a dead code object's address gets reused.
};

constexpr size_t kMostPythonFrames = 64;

/// What a native frame is, as far as Python goes.
enum class NativeRole : uint8_t { kOther, kInterpreter, kEvaluationLoop };

/// Thread-safe.
class PythonInterpreter {
 public:
  /// Looks for an interpreter in the process. If there is one that cannot be read, `problem` says so for the user. Call
  /// with no lock held.
  static std::optional<PythonInterpreter> find(std::string& problem);

  /// Returns how many frames it stored, innermost first.
  size_t capture_stack(std::span<PythonFrame, kMostPythonFrames> frames) const;

  /// Tells one Python stack from another, for far less than it costs to capture one.
  HIPSENTRY_FREQUENT uint64_t hash_stack() const;

  /// The same for less still. If the function of the thread's last hash seems to have only gone on since, its outer
  /// callers are not read again. That is wrong if it has been called anew, and has branched past the last hash's place.
  uint64_t likely_hash_of_stack() const;
  /// Has the next of those read the whole stack.
  static void forget_last_hash();

  /// Call while the frame is still on this thread's stack. Nothing for the interpreter's hidden frames.
  std::optional<Source> describe(const PythonFrame& frame) const;

  NativeRole role_of(const void* return_address) const;

 private:
  PythonInterpreter(const PythonLayout& layout, const LoadedObject& library) : layout_(layout), library_(library) {}

  bool find_functions();
  const char* innermost_frame() const;
  bool is_code(const char* object) const;
  int offset_in(const char* frame, const char* code) const;
  std::string_view characters(const char* string, size_t& width) const;
  std::string text_of(const char* string) const;
  uint64_t identity_of(const char* code, int offset) const;
  HIPSENTRY_FREQUENT uint64_t hash_by_identity(const char* innermost) const;
  uint64_t hash_by_serial(const char* innermost) const;
  uint64_t hash_with_last_callers(const char* innermost) const;

  PythonLayout layout_;
  const char* (*this_thread_state_)() = nullptr;
  int (*is_finalizing_)() = nullptr;
  int (*line_at_)(const char* code, int offset) = nullptr;
  int (*offset_of_)(const char* frame) = nullptr;
  const void* code_type_ = nullptr;
  LoadedObject library_;
  Range evaluation_loop_;
};

}  // namespace hipsentry
