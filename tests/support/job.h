// The training job of tests/programs/job.py.
#pragma once

#include "tests/support/bed.h"

namespace hipsentry::test {

inline Words job(const Words& arguments) {
  return Words{"/usr/bin/python3", SOURCE_DIR "/tests/programs/job.py", kPrograms + "framework-system.so"} + arguments;
}

/// The source line of an entry of `hipsentry memory --json`.
inline std::string line_of_holder(const Json& holder) {
  return lines_of(read_file(text_of(holder.at("file")))).at(holder.at("line").get<size_t>() - 1);
}

}  // namespace hipsentry::test
