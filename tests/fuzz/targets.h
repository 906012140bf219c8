// The readers of outside input, as functions of some bytes. The fuzzer and the tests of its finds both call these.
#pragma once

#include "tests/support/process.h"
#include "tools/import/importer.h"
#include "tracer/bad_input.h"
#include "tracer/code_object.h"
#include "tracer/format/line_reader.h"
#include "tracer/format/trace_reader.h"

namespace hipsentry::test {

/// Each returns how much it could read: events, lines or kernels.

inline size_t read_as_trace(const std::string& bytes) {
  LineReader lines(prepend(bytes, [](char* /*buffer*/, size_t /*size*/) { return size_t{0}; }));
  Replay replay(Trace{.header = {.history = 4}});
  replay.read(lines, "input", {});
  return replay.events;
}

inline size_t read_as_log(const std::string& bytes) {
  const Folder folder;
  put_file(folder / "log", bytes);
  try {
    return import_logs({folder / "log"}, folder / "trace");
  } catch (const BadInput&) {
    return 0;
  }
}

inline size_t read_as_code_object(const std::string& bytes) {
  size_t kernels = 0;
  read_kernel_layouts(bytes, [&](std::string_view /*name*/, const Layout& /*layout*/) { ++kernels; });
  return kernels;
}

}  // namespace hipsentry::test
