// The host's memory: how much a process may take before the kernel would kill something, and which it can read.
#pragma once

#include <cstdint>
#include <string>

#include "tracer/base/values.h"

namespace hipsentry {

/// The machine's figures or, where they are tighter, those of the process's control groups.
struct HostRam {
  uint64_t total = 0;
  uint64_t available = 0;

  /// What is available, less a reserve for the rest of the system.
  uint64_t spare() const;
};

/// `root` is where /proc and /sys are; "" for this machine's own.
HostRam read_host_ram(const std::string& root);

/// Whether this process can read there. It never faults, needs no descriptor, and changes errno.
bool is_readable(Address address);

}  // namespace hipsentry
