// Tables of buggy scenarios: each must be found with the right lines, found again by replay, and absent from its twin.
#pragma once

#include "tests/support/bed.h"

namespace hipsentry::test {

struct Case {
  std::string scenario;
  std::string kind;
  Words marks;  ///< The stacks that must lead to the line with that mark.
  std::string says;
  std::string verdict = "application";  ///< "clean" insists on a warning.
  Words options;                        ///< For both the bug and its twin.
  Environment settings;
};

const Words kDeep = {"--deep"};
const Words kAllMarks = {"use", "free", "alloc"};

void expect_marks(const Json& finding, const Words& marks);

/// Without `gpu`, the cases run on the machine's AMD GPU, or else are spread over the kinds of simulated machine.
void expect_cases(const Words& runtimes, const std::vector<Case>& cases, const Environment& gpu = {});

/// For a scenario of entry_points.h: each function that it prints has a use-after-free, in that order.
void expect_every_call_flagged(const std::string& runtime, const std::string& name);

}  // namespace hipsentry::test
