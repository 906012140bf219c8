// One process's lines in the logs, made into the events that the shim would have recorded.
#pragma once

#include "tools/import/log_trace.h"

namespace hipsentry {

class LoggedProcess {
 public:
  /// The other functions throw BadInput if the trace cannot be written.
  LoggedProcess(std::string folder, Header header) : trace_(std::move(folder), std::move(header)) {}

  /// These return false for a line that is not of their form.
  bool read_runtime_line(std::string_view line, const LogPlace& place);
  bool read_plugin_line(std::string_view line, const LogPlace& place);

  /// For an event that is no call. Python's lines, if there are any, are its stack.
  void add(Event event, const LogPlace& place, const PythonLines& python = {});
  /// An allocation may have been missed, so a freed range may be in use again.
  void miss_a_call(const std::string& reason);

  bool knows(Address address) { return trace_.model().knows(address); }
  bool is_empty() const { return trace_.is_empty(); }
  void finish(const std::vector<Fact>& facts);

  /// It can be changed until the first event.
  Header& header() { return trace_.header; }

 private:
  /// A call whose return has not been read yet.
  struct Pending {
    std::string name;
    std::vector<std::string> arguments;
    LogPlace place;
    std::optional<Launch> launch;
    std::vector<std::string> parameters;  ///< The names of the launch's arguments.
    uint64_t seq = 0;
    bool awaits_return = false;

    uint64_t number(size_t index) const;
    Address address(size_t index) const;
    Handle stream() const;
  };

  void begin(Pending call);
  std::optional<Event> event_before(const Pending& call);
  void end(std::string_view name, std::string_view result);
  void end_allocation(const Pending& call, MemoryKind kind, std::string_view result, const std::optional<Error>& error);
  bool read_launch_detail(std::string_view line, const LogPlace& place);
  void read_argument(std::string_view line, const LogPlace& place, Pending& call);
  void flush_launch(Pending& call);
  void flush_launches();

  LogTrace trace_;
  std::map<uint32_t, Pending> pending_;  ///< By thread.
  std::optional<uint64_t> first_microsecond_;
  bool has_api_lines_ = false;
  bool misses_addresses_ = false;
};

}  // namespace hipsentry
