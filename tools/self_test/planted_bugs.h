// Small programs with one bug each, which call whatever HIP runtime the machine has.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "tracer/checks/finding.h"

namespace hipsentry {

class LoadedRuntime;

struct PlantedBug {
  std::string_view name;
  std::string_view what;
  Kind kind;              ///< Of the finding that it should give.
  std::string_view says;  ///< A part of that finding's message.
  void (*program)(const LoadedRuntime& hip, bool buggy);

  /// The others, if they are caught, are refused before they reach the runtime.
  bool faults_the_gpu() const { return kind == Kind::kGpuFault; }
};

std::span<const PlantedBug> planted_bugs();

/// Runs the program in this process. Throws BadInput if the machine cannot, or if a call that should succeed fails.
void run_planted_bug(std::string_view name, bool buggy, const std::string& runtime);

}  // namespace hipsentry
