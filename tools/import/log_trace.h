// The trace that one process's lines in the logs are made into.
#pragma once

#include "tools/import/tracebacks.h"
#include "tracer/report/wording.h"
#include "tracer/write/trace_writer.h"

namespace hipsentry {

struct LogPlace {
  std::string file;
  uint64_t line = 0;
};

/// Its files are made at the first event. It throws BadInput if they cannot be written.
class LogTrace {
 public:
  LogTrace(std::string folder, Header header);

  /// Writes and checks the event, and returns its number. Python's lines, if there are any, are its stack.
  uint64_t emit(std::string_view api, Event event, const LogPlace& place, const PythonLines& python = {});
  /// A kernel keeps the names of the parameters that it was first seen with.
  KernelId kernel(std::string_view name, const std::vector<std::string>& parameters);
  void finish(const std::vector<Fact>& facts);

  Model& model() { return checker_.model(); }
  bool is_empty() const { return !writer_; }

  Header header;  ///< It can be changed until the first event.
  // Of the events that come next.
  Caller caller;
  int64_t time = 0;

 private:
  std::string folder_;
  Dictionary dictionary_;
  Checker checker_{dictionary_, put_into_words};
  std::optional<TraceWriter> writer_;
  std::unordered_map<std::string, KernelId> kernels_;
};

}  // namespace hipsentry
