// Logs that PowerShell or Notepad has saved.
#pragma once

#include "tracer/read/byte_source.h"

namespace hipsentry {

/// Turns UTF-16, with or without a byte-order mark, into UTF-8. Other bytes pass unchanged.
ByteSource as_utf8(ByteSource bytes);

}  // namespace hipsentry
