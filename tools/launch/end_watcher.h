// Notes when each traced process ends. One that a signal kills leaves no word of that in its trace, and a launcher then
// ends the others, so only the order says which it was.
#pragma once

#include <filesystem>
#include <map>
#include <thread>

namespace hipsentry {

class EndWatcher {
 public:
  /// Watches the processes of this machine that start a trace in the folder from now on.
  explicit EndWatcher(const std::filesystem::path& folder);
  EndWatcher(const EndWatcher&) = delete;
  EndWatcher& operator=(const EndWatcher&) = delete;
  ~EndWatcher() { finish(); }

  /// Microseconds since 1970, by Header::process.
  const std::map<std::string, int64_t>& finish();

 private:
  void watch();
  void read_new_files();

  int files_;
  int stop_;
  std::map<int, std::string> processes_;  ///< By pidfd.
  std::map<std::string, int64_t> ends_;
  std::thread thread_;
};

int64_t microseconds_now();

}  // namespace hipsentry
