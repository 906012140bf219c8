// The HIP runtimes and the GPU code that are installed on a machine.
#pragma once

#include <set>

#include "tracer/system/machine_facts.h"

namespace hipsentry {

/// In the system's folders, and in those of the Pythons on PATH.
std::set<std::string> find_runtimes(const std::string& root);

/// The runtime's version, and the targets of the PyTorch and the rocBLAS beside it.
std::vector<Fact> facts_beside(const std::string& runtime);

}  // namespace hipsentry
