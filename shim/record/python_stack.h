// The calling thread's Python stack, read without the GIL and without linking Python.
//
// PyTorch calls the GPU with its allocator's lock held, which comes after the GIL, so taking the GIL would deadlock.
// None is needed: a thread inside a hook cannot change its own frames, and they keep their code objects alive.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "tracer/dictionary.h"

namespace hipsentry {

struct PythonFrame {
  const char* code;
  int offset;
  bool ends_group;    ///< The outermost of the frames that one call of the evaluation loop is running.
  uint64_t identity;  ///< The same for the same line, even though a dead code object's address gets reused.
};

/// Looks for an interpreter in the process. Returns what to tell the user if there is one that cannot be read.
/// Call with no lock held.
std::optional<std::string> find_python();

constexpr size_t kMostPythonFrames = 64;

/// Returns how many frames it stored, innermost first.
size_t capture_python_stack(std::span<PythonFrame, kMostPythonFrames> frames);

/// Tells one Python stack from another, for far less than it costs to capture one.
uint64_t hash_python_stack();

/// Call while the frame is still on this thread's stack. Nothing for the interpreter's hidden frames.
std::optional<Source> describe(const PythonFrame& frame);

enum class NativeRole : uint8_t { kOther, kInterpreter, kEvaluationLoop };
NativeRole role_of(const void* return_address);

}  // namespace hipsentry
