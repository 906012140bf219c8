// What `hipsentry run` knows and no trace does: the command, how it ended, and why the shim could not have loaded.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace hipsentry {

/// What `run` has seen of a process that left a trace.
struct RecordedProcess {
  std::optional<int64_t> end;
  uint64_t events = 0;
};

struct RunRecord {
  std::string id;
  std::string host;
  std::string program;
  int64_t start = 0;  ///< Microseconds since 1970.
  std::optional<int64_t> end;
  std::optional<int> exit_code;
  std::optional<int> signal;
  std::string obstacle;
  std::map<std::string, RecordedProcess> processes;  ///< By Header::process.
  std::filesystem::path folder;                      ///< Where the record was found.

  /// "exited with 3", "was killed by SIGABRT", "has not ended".
  std::string ending() const;

  /// Throws BadInput.
  void store(const std::filesystem::path& folder) const;
  std::filesystem::path path_in(const std::filesystem::path& folder) const { return folder / ("run." + id + ".json"); }
};

std::vector<RunRecord> read_run_records(const std::filesystem::path& folder, std::vector<std::string>& problems);

}  // namespace hipsentry
