// One crash is reported by the runtime, the framework and the kernel, and often on every GPU. This makes it one
// finding.
#pragma once

#include "tools/import/kernel_log.h"
#include "tools/import/logged_processes.h"

namespace hipsentry {

class Crashes {
 public:
  explicit Crashes(LoggedProcesses& processes) : processes_(processes) {}

  /// `gpu` is the runtime's number for it, if the line has that.
  void add(Fault fault, const LineSource& source, std::optional<uint64_t> gpu, PythonLines python);
  void add(KernelLog::Crash crash, const std::string& file);
  void add(Trouble trouble, const LineSource& source, PythonLines python);

  /// Call after the last line. Until then, a fault's process may still turn up in a later log.
  void finish(const PythonLines& of_fatal_signal);

 private:
  struct Sighting {
    Fault fault;
    LineSource source;
    std::optional<uint64_t> gpu;
    std::vector<Address> pages;  ///< Only the kernel's have these.
  };
  struct Crash {
    LoggedProcess* process;
    Sighting first;
    std::vector<std::pair<std::optional<uint64_t>, Speaker>> reporters;
  };
  struct LoggedTrouble {
    Trouble trouble;
    LineSource source;
    PythonLines python;
  };

  Crash* crash_of(const Sighting& sighting);
  void place(Sighting sighting);
  void complete_first_sighting();
  void place_troubles(const PythonLines& of_fatal_signal);

  LoggedProcesses& processes_;
  std::vector<Sighting> waiting_;
  std::vector<LoggedTrouble> troubles_;
  std::vector<Crash> crashes_;
  PythonLines python_;  ///< Of the first fault that has any.
};

}  // namespace hipsentry
