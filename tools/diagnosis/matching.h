// Which known bugs fit a run or a machine.
#pragma once

#include "tools/diagnosis/known_bugs.h"
#include "tools/diagnosis/setup.h"
#include "tracer/checks/finding.h"

namespace hipsentry {

struct Match {
  KnownBug bug;
  std::vector<std::string> held;
  std::vector<std::string> unchecked;
  bool is_decisive = false;
  bool has_symptom = false;       ///< Something that the run did is among what held.
  bool is_configuration = false;  ///< A firmware, a limit or a setting is.
};

/// For a process with these findings. Without any symptom, a bug matches only one that has not ended well.
std::vector<Match> match_run(const std::vector<KnownBug>& bugs, Setup setup, const std::vector<Finding>& findings,
                             bool ended_well);
/// The bugs that a program could meet on the machine.
std::vector<Match> match_machine(const std::vector<KnownBug>& bugs, const Setup& setup);

Finding finding_of(const Match& match);

}  // namespace hipsentry
