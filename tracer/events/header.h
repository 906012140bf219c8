// The first line of every file of a trace.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tracer/base/values.h"

namespace hipsentry {

constexpr uint32_t kFormatVersion = 1;

/// Leaves out the findings that match all of its patterns. `*` and `?` are wildcards; an empty pattern matches all.
struct Suppression {
  std::string kind;
  std::string function;
  std::string file;
  std::string module;
  std::string message;
  std::optional<uint32_t> line;
  HIPSENTRY_FIELDS(("kind", kind), ("function", function), ("file", file), ("module", module), ("message", message),
                   ("line", line))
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
  std::string launch;             ///< Without a `run`: the same for all that one preloaded command has started.
  std::string script;             ///< What the program runs, if it is an interpreter.
  // These two are set afterwards, in the findings file.
  bool stopped = false;                ///< The shim ran out of memory and stopped checking.
  std::optional<int32_t> write_error;  ///< The errno with which some writing stopped.
  HIPSENTRY_LINE("header", ("format", format), ("process", process), ("segment", segment), ("checkpoint", checkpoint),
                 ("writer", writer), ("host", host), ("pid", pid), ("rank", rank), ("restart", restart), ("run", run),
                 ("program", program), ("start", start), ("history", history), ("environment", environment),
                 ("suppressions", suppressions), ("logs", logs), ("launch", launch), ("script", script),
                 ("stopped", stopped), ("write_error", write_error))
};

}  // namespace hipsentry
