// The first line of every file of a trace.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tracer/values.h"

namespace hipsentry {

constexpr uint32_t kFormatVersion = 1;

/// Leaves out the findings that match all of its patterns. `*` and `?` are wildcards; an empty pattern matches all.
struct Suppression {
  std::string kind;
  std::string function;
  std::string file;
  std::string module;
  std::string message;
  HIPSENTRY_FIELDS(kind, function, file, module, message)
};

struct Header {
  uint32_t format = kFormatVersion;
  std::string process;              ///< The same in all of one process's files, and the start of their names.
  std::optional<uint64_t> segment;  ///< Absent in the findings file.
  bool checkpoint = false;          ///< The model's state follows, so the trace can be read from here on.
  std::string writer;
  std::string host;
  uint32_t pid = 0;
  std::optional<int32_t> rank;
  uint32_t restart = 0;
  std::string run;
  std::string program;
  int64_t start = 0;  ///< Microseconds since 1970.
  uint64_t history = 0;
  std::vector<std::string> environment;
  std::vector<Suppression> suppressions;
  std::vector<std::string> logs;  ///< For an imported trace, the logs that it was made from.
  HIPSENTRY_LINE("header", format, process, segment, checkpoint, writer, host, pid, rank, restart, run, program, start,
                 history, environment, suppressions, logs)
};

}  // namespace hipsentry
