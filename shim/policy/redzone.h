// Padding behind a block, which a kernel's overrun changes even when it does not fault.
#pragma once

#include "tracer/events.h"

namespace hipsentry {

/// Fills the `size` bytes behind the block. `on_host` says that the CPU can reach them.
void paint_redzone(Range block, uint64_t size, bool on_host);

bool has_redzone(Address block);

/// Forgets the block's red zone, and returns its first changed byte. Call once the device's work has finished.
std::optional<Address> inspect_redzone(Address block);

void forget_redzone(Address block);

}  // namespace hipsentry
