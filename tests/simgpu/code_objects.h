// Which kernel a packet means. The packet has only an address, but ROCr loads a code object with its ELF header, its
// symbols and its metadata, so the rest can be read from the GPU's memory.
#pragma once

#include "tests/simgpu/page_table.h"

namespace simgpu {

struct LoadedKernel {
  std::string name;               ///< Mangled. Empty for ROCr's own copy and fill code, which is in no ELF file.
  std::vector<uint64_t> offsets;  ///< Of its parameters. Read only for HIP's own kernels.

  bool belongs_to_runtime() const { return name.empty() || name.starts_with("__amd_rocclr_"); }
};

/// One launch. The grid counts threads, not blocks.
struct Dispatch {
  uint64_t arguments = 0;
  std::array<uint32_t, 3> grid{};
  std::array<uint32_t, 3> block{};
};

class LoadedKernels {
 public:
  const LoadedKernel& at(PageTable& memory, uint64_t descriptor);
  /// New code may have taken the addresses of old.
  void forget() { by_descriptor_.clear(); }

 private:
  std::map<uint64_t, LoadedKernel> by_descriptor_;
};

}  // namespace simgpu
