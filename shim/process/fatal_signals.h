// For --deep: tells of each fatal signal, and then leaves it to the handler that the program had for it.
#pragma once

#include "tracer/events/events.h"

namespace hipsentry {

/// It runs in the signal's handler, on a roomy stack of its own. `place` is the instruction that was interrupted.
using SignalListener = void (*)(const Signal& signal, const void* place);

/// Puts the shim's handlers in front of the program's. Call it again whenever the program may have set new ones.
///
/// A signal may have interrupted malloc. If the listener then blocks or crashes, it is abandoned, and `give_up` is
/// called.
void catch_fatal_signals(SignalListener listener, void (*give_up)());

}  // namespace hipsentry
