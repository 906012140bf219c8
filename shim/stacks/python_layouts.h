// Where each version of CPython keeps what a stack is read from.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace hipsentry {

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
inline constexpr std::array<PythonLayout, 9> kPythonLayouts = {{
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

}  // namespace hipsentry
