// Tells apart the processes whose lines are in the logs.
#pragma once

#include <memory>

#include "tools/import/logged_process.h"
#include "tools/import/speaker.h"

namespace hipsentry {

/// Who wrote a line, and where it is.
struct LineSource {
  Speaker speaker;
  LogPlace place;
};

class LoggedProcesses {
 public:
  LoggedProcesses(std::string folder, std::vector<std::string> logs)
      : folder_(std::move(folder)), logs_(std::move(logs)) {}

  /// For a line with a call. Null if such lines cannot be trusted.
  LoggedProcess* caller_of(const LineSource& source);
  /// For any other line. One that does not say whose it is goes with the line before it.
  LoggedProcess& writer_of(const LineSource& source);
  /// The process that had the address, if it may have written the line.
  LoggedProcess* owner_of(Address address, const Speaker& speaker);
  bool has_calls_in(const std::string& file) const;

  /// Call for the line with which the runtime starts.
  void note_start(const LineSource& source);
  /// Call for a line with which it ends.
  void note_end(const LineSource& source);
  /// What is known of the process's memory can no longer be kept up to date, so its later calls are passed over.
  void stop_following(const LineSource& source, const std::string& reason);

  void finish(const std::vector<Fact>& facts);

 private:
  struct Entry {
    Speaker speaker;
    std::string file;  ///< Of its calls.
    std::unique_ptr<LoggedProcess> process;
    bool has_started = false;
    bool has_ended = false;
    std::string why_not_followed;
  };

  Entry& entry_for(const LineSource& source, bool is_call);
  std::unique_ptr<LoggedProcess> new_process();
  void replace(Entry& entry);

  std::string folder_;
  std::vector<std::string> logs_;
  std::vector<Entry> entries_;
  std::vector<std::unique_ptr<LoggedProcess>> replaced_;
  size_t current_ = 0;
  size_t made_ = 0;
};

}  // namespace hipsentry
