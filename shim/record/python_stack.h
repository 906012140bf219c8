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

/// Returns how many frames it stored, innermost first.
size_t capture_python_stack(std::span<PythonFrame> frames);

/// Call while the frame is still on this thread's stack. Nothing for the interpreter's hidden frames.
std::optional<Source> describe(const PythonFrame& frame);

enum class NativeRole : uint8_t { kOther, kInterpreter, kEvaluationLoop };
NativeRole role_of(const void* return_address);

inline uint64_t mix(uint64_t left, uint64_t right) {
  const auto product = static_cast<__uint128_t>(left ^ 0xa0761d6478bd642f) * (right ^ 0xe7037ed1a0b428db);
  return static_cast<uint64_t>(product >> 64) ^ static_cast<uint64_t>(product);
}

}  // namespace hipsentry
