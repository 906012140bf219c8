// Captures the calling thread's return addresses.
#pragma once

#include <span>
#include <vector>

namespace hipsentry {

/// Opens libunwind if it is installed. Call with no lock held, since it waits for the dynamic linker.
void load_unwinder();

/// Whether libunwind is in use, and not the C library's far slower backtrace().
bool has_fast_unwinder();

/// Returns how many addresses it stored, innermost first. Call under a ForkShield: the unwinder has locks.
size_t unwind(std::span<void*> addresses);

/// The words on the thread's stack that lead from each frame to the next: the return addresses, innermost first and up
/// to the `count`th that is not the shim's, and the saved frame pointers. Empty if a return address is not where a call
/// leaves it, as in a signal handler. Slow. Call under a ForkShield.
std::vector<void* const*> find_frame_links(size_t count);

bool is_shim_code(const void* address);

}  // namespace hipsentry
