// Padding behind a block, which a kernel's overrun changes even when it does not fault. It is written and read without
// any stream, so no capture can be broken.
#pragma once

#include "shim/gpu/gpu_runtime.h"
#include "shim/memory/managed_blocks.h"

namespace hipsentry {

constexpr char kPaint = '\xa5';

/// Fills the `size` bytes behind the block, and notes that in it if it worked.
void paint_redzone(const GpuRuntime& gpu, ManagedBlock& block, uint64_t size);

/// The first byte of the block's red zone that has changed. Call once the device's work has finished.
std::optional<Address> inspect_redzone(const GpuRuntime& gpu, const ManagedBlock& block);

}  // namespace hipsentry
