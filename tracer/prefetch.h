// Brings memory into the CPU's caches ahead of its use, and moves it out afterwards.
#pragma once

#include <cstddef>

namespace hipsentry {

constexpr size_t kCacheLine = 64;

enum class Intent : int { kRead, kWrite };

/// It must be inlined: the compiler takes a function that only prefetches for one that does nothing.
template <Intent kIntent>
[[gnu::always_inline]] inline void prefetch_lines(const void* start, size_t lines) {
  for (size_t line = 0; line < lines; ++line)
    __builtin_prefetch(static_cast<const char*>(start) + line * kCacheLine, static_cast<int>(kIntent));
}

/// For what is written once and not read again, which would otherwise take the place of the program's own data in the
/// core's cache. To a CPU that lacks the instruction, it means nothing.
[[gnu::always_inline]] inline void demote_lines(const void* start, size_t lines) {
  for (size_t line = 0; line < lines; ++line)
    __asm__ volatile("cldemote (%0)" : : "r"(static_cast<const char*>(start) + line * kCacheLine));
}

}  // namespace hipsentry
