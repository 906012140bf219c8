// A script as a HIP program that a maintainer can read, build and run.
#pragma once

#include "tools/repro/script.h"

namespace hipsentry {

std::string source_of(const Script& script, const Finding& finding, const Dictionary& dictionary);

}  // namespace hipsentry
