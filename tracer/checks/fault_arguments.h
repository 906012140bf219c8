// What the arguments of the work that was running say about the page of a fault.
#pragma once

#include "tracer/checks/suspects.h"

namespace hipsentry {

class FaultArguments {
 public:
  FaultArguments(Model& model, const Fault& fault, const std::vector<Suspect>& suspects);

  /// The side of a copy that is ordinary host memory, and has the page.
  const SuspectArgument* pageable_side() const;
  const SuspectArgument* pointing_into(Range range) const;

  /// An index that overflows 32 bits lands 2^32 elements below where it was meant to.
  struct Wrap {
    const SuspectArgument* argument;
    uint64_t element_size;
  };
  std::optional<Wrap> wrapped() const;

  /// The kernel's argument that is nearest to the page. A pointer to no known memory counts only if the page can be
  /// part of what it points at, since libraries pass host pointers that they never follow.
  const SuspectArgument* nearest() const;
  /// How many bytes lie between the argument's memory and the page.
  uint64_t distance_to(const SuspectArgument& argument) const;

 private:
  Range page_;
  bool is_host_memory_;
  std::vector<SuspectArgument> all_;  ///< The surest suspect's come first.
};

}  // namespace hipsentry
