// What the kernels do that HIP and ROCr launch for themselves, to fill and copy.
#pragma once

#include "tests/simgpu/code_objects.h"

namespace simgpu {

/// False if the kernel is waiting for something, and must be run again.
bool run_runtime_kernel(PageTable& memory, const LoadedKernel& kernel, const Dispatch& launch);

}  // namespace simgpu
