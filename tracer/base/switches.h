// Parts of the checks that a benchmark can switch off between two steps, to learn what they cost. Two processes differ
// in speed by more than that. Only a build with HIPSENTRY_SWITCHES has the switches; in any other they are constants.
#pragma once

#include <cstdint>

namespace hipsentry {

/// tests/gpu/switched.py has the same numbers.
enum class Switch : uint8_t {
  kBackwardNodes = 1,  ///< The hooks that tell which node is running, and which line made it.
  kStructMembers = 2,  ///< Telling the pointers in a struct from its stale words, and looking up their tensors.
  kAccesses = 4,       ///< Remembering what each stream's work touches, and searching that for races.
};

#ifdef HIPSENTRY_SWITCHES
/// Change it only while no thread is calling the GPU.
inline constinit unsigned switched_off = 0;
#else
constexpr unsigned switched_off = 0;
#endif

inline bool is_on(Switch part) { return (switched_off & static_cast<unsigned>(part)) == 0; }

}  // namespace hipsentry
