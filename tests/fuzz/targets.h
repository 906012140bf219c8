// The readers of outside input, as functions of some bytes. The fuzzer and the tests of its finds both call these.
#pragma once

#include <sstream>

#include "shim/rocm/code_object.h"
#include "tests/support/process.h"
#include "tools/import/importer.h"
#include "tracer/base/bad_input.h"
#include "tracer/read/line_reader.h"
#include "tracer/read/trace_reader.h"
#include "tracer/system/code_bundle.h"

namespace hipsentry::test {

/// Each returns how much it could read: events, lines or kernels.

inline size_t read_as_trace(const std::string& bytes) {
  std::istringstream input(bytes);
  LineReader lines([&](char* buffer, size_t size) {
    return static_cast<size_t>(input.readsome(buffer, static_cast<std::streamsize>(size)));
  });
  Replay replay(Trace{.header = {.history = 4}});
  replay.read(lines, "input", {});
  return replay.events;
}

inline size_t read_as_log(const std::string& bytes) {
  const Folder folder;
  put_file(folder / "log", bytes);
  try {
    return import_logs({folder / "log"}, folder / "trace", {"GPU Hang"});
  } catch (const BadInput&) {
    return 0;
  }
}

inline size_t read_as_code_object(const std::string& bytes) {
  size_t kernels = targets_in_bundle(bytes).empty() ? 0 : 1;
  read_kernel_layouts(bytes, [&](std::string_view /*name*/, const Layout& /*layout*/) { ++kernels; });
  return kernels;
}

}  // namespace hipsentry::test
