// The GPUs as the kernel driver lists them. HSA_OVERRIDE_GFX_VERSION changes what the runtime says, but not this.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace hipsentry {

struct GpuNode {
  uint32_t node = 0;
  uint64_t target = 0;    ///< 110003 for gfx1103.
  uint64_t location = 0;  ///< PCI bus, device and function.
  uint64_t domain = 0;
  uint64_t render_minor = 0;
  bool has_cpu_cores = false;

  std::string architecture() const;
  bool is_apu() const;
};

/// `root` is where /sys is; "" for this machine's own.
std::vector<GpuNode> read_gpu_nodes(const std::string& root);

/// An APU of this architecture is an MI300A, whose device memory is all of its memory already.
bool has_one_memory_pool(std::string_view architecture);

}  // namespace hipsentry
