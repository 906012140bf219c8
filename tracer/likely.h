// For one part of a condition. [[likely]] speaks only of the whole, and the compiler then guesses about each part.
#pragma once

namespace hipsentry {

[[gnu::always_inline]] inline bool likely(bool condition) {
  return __builtin_expect(static_cast<long>(condition), 1) != 0;
}

}  // namespace hipsentry
