// Ending the process.
#pragma once

namespace hipsentry {

/// A signal handler may have interrupted the shim or malloc, and then any work of the shim's could deadlock.
bool may_be_in_signal_handler();

/// The `_exit` that the shim's own hides.
[[noreturn]] void real_exit(int status);

/// Does nothing without a debugger, since the signal would then end the program.
void stop_in_debugger();

}  // namespace hipsentry
