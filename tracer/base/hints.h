// The three hints to the compiler and the CPU that the project uses. docs/performance.md has what each is worth.
#pragma once

#include <cstddef>

/// For a function that a training step calls thousands of times. All that it calls is inlined into it, so that its
/// code is one straight piece: it has left the CPU's caches by the next call.
#define HIPSENTRY_FREQUENT [[gnu::hot, gnu::flatten, gnu::noinline]]

/// For a function that a frequent one seldom calls. It stays out of that piece, and so do the branches that lead to it.
#define HIPSENTRY_RARE [[gnu::cold, gnu::noinline]]

namespace hipsentry {

constexpr size_t kCacheLine = 64;

/// Starts to bring memory into the CPU's caches, ready to be written. Any address is safe. It is assembly because the
/// compiler removes a call of a function that has nothing in it but __builtin_prefetch.
inline void prefetch(const void* start, size_t lines = 1) {
#pragma GCC unroll 3
  for (size_t line = 0; line < lines; ++line)
    __asm__ volatile("prefetchw (%0)" : : "r"(reinterpret_cast<size_t>(start) + line * kCacheLine));
}

}  // namespace hipsentry
