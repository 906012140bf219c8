// The files in which the kernel driver describes the machine. Node 0 is the CPU, and the GPUs follow it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace simgpu {

constexpr std::string_view kNodesFolder = "/sys/devices/virtual/kfd/kfd/topology/nodes";

/// Nothing if the driver has no such file.
std::optional<std::string> topology_file(std::string_view path);

}  // namespace simgpu
