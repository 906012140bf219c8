// Whether the GPU, HSA_OVERRIDE_GFX_VERSION and the program's code fit each other.
#pragma once

#include "tools/diagnosis/setup.h"
#include "tracer/checks/finding.h"

namespace hipsentry {

struct Mismatch {
  const char* of;  ///< "override" or "code".
  std::string message;
  std::string cure;
  bool is_certain = false;  ///< No kernel can run like this. Otherwise, it may only be why one has failed.
};

/// The override's comes first.
std::vector<Mismatch> find_mismatches(const Setup& setup);

/// Adds a wrong-target to the front of a process's findings if it has one, and then tells the setup.
void diagnose_target(Setup& setup, std::vector<Finding>& findings, bool ended_before_any_kernel);

}  // namespace hipsentry
