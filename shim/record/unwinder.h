// Captures the calling thread's return addresses.
#pragma once

#include <span>

namespace hipsentry {

/// Opens libunwind if it is installed. Call with no lock held, since it waits for the dynamic linker.
void load_unwinder();

/// Whether libunwind is in use, and not the C library's far slower backtrace().
bool has_fast_unwinder();

/// Returns how many addresses it stored, innermost first. Call under a ForkShield: the unwinder has locks.
size_t unwind(std::span<void*> addresses);

}  // namespace hipsentry
