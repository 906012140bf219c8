// One process's lines in the logs, made into the events that the shim would have recorded.
#pragma once

#include "tracer/format/trace_writer.h"

namespace hipsentry {

struct LogPlace {
  std::string file;
  uint64_t line = 0;
};

class LoggedProcess {
 public:
  /// Throws BadInput, now or later, if the trace cannot be written.
  LoggedProcess(const std::string& folder, Header header);

  /// These return false for a line that is not of their form.
  bool read_runtime_line(std::string_view line, const LogPlace& place);
  bool read_plugin_line(std::string_view line, const LogPlace& place);

  void add_fault(Fault fault, const LogPlace& place);
  bool knows(Address address) { return checker_.model().knows(address); }
  void finish();

 private:
  /// A call whose return has not been read yet.
  struct Pending {
    std::string name;
    std::vector<std::string> arguments;
    LogPlace place;
    std::optional<Launch> launch;
    uint64_t seq = 0;
    bool awaits_return = false;

    uint64_t number(size_t index) const;
    Address address(size_t index) const;
    Handle stream() const;
  };

  uint64_t emit(std::string_view api, Event event, const LogPlace& place);
  void begin(Pending call);
  std::optional<Event> event_before(const Pending& call);
  void end(std::string_view name, std::string_view result);
  void end_allocation(const Pending& call, MemoryKind kind, std::string_view result, const std::optional<Error>& error);
  bool read_launch_detail(std::string_view line);
  void flush_launch(Pending& call);

  Dictionary dictionary_;
  Checker checker_{dictionary_};
  TraceWriter writer_;
  std::unordered_map<std::string, KernelId> kernels_;
  std::map<uint32_t, Pending> pending_;  ///< By thread.
  Caller caller_;
  int64_t time_ = 0;
  std::optional<uint64_t> first_microsecond_;
  bool has_api_lines_ = false;
  bool misses_addresses_ = false;  ///< An allocation's address was not logged, so a freed range may be in use again.
  std::optional<Address> last_fault_;
};

}  // namespace hipsentry
