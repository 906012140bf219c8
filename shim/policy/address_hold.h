// Keeps the addresses of freed blocks from being used again, so that a stale pointer stays recognisable. The
// mappings that do it are inaccessible: they cost no memory and hide no fault.
#pragma once

#include "tracer/values.h"

namespace hipsentry {

/// Does nothing unless a freed block starts at the address and the runtime has given its range up.
void hold_address(Address address);

}  // namespace hipsentry
