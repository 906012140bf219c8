// Fills of redirected blocks.
//
// On host memory the runtime waits for the stream and then fills with the CPU, even in hipMemsetAsync; and it fills
// rows as if there were no gaps between them. So an asynchronous fill becomes copies from device memory that holds
// the value, and a fill of rows is made a row at a time.
#pragma once

#include "shim/hip/runtime.h"

namespace hipsentry {

/// Records the fill and carries it out, in the runtime's own way unless the block is redirected.
int fill_box(HipCall& call, PitchedMemory memory, Extent extent, uint32_t value, std::optional<const void*> stream);

/// The device is being reset, which takes the values' memory with it.
void forget_fill_values(const HipCall& call);

}  // namespace hipsentry
