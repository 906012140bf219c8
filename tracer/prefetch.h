// Brings memory into the CPU's caches ahead of its use.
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

}  // namespace hipsentry
