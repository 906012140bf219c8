// What is known of the machine and the software, as names with values. Known bugs are matched against these.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tracer/base/fields.h"

namespace hipsentry {

/// A name may have several values, as "gfx" has one for each GPU. docs/known-bugs.md lists the names.
struct Fact {
  std::string name;
  std::string value;
  bool operator==(const Fact&) const = default;
  HIPSENTRY_FIELDS(("name", name), ("value", value))
};

/// Leaves out those that are known already, and any past a limit.
void add_facts(std::vector<Fact>& known, std::span<const Fact> more);

/// `root` is where /proc and /sys are; "" for this machine's own.
std::vector<Fact> read_machine_facts(const std::string& root);

}  // namespace hipsentry
