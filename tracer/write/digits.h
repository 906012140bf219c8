// Numbers as text, several digits at a time and without a loop.
//
// std::to_chars would do, but a training step writes some 80,000 numbers, and with it the step is measurably slower:
// see "What the tuning is worth" in docs/performance.md.
//
// Each function returns the end of its text, and may overwrite up to kDigitRoom bytes from `at`.
#pragma once

#include <emmintrin.h>

#include <array>
#include <cstdint>
#include <cstring>

#include "tracer/base/hints.h"

namespace hipsentry {

constexpr size_t kDigitRoom = 32;

/// The value of one digit in each byte, the first in the lowest. The number is split into groups of four digits, then
/// of two, then of one. Each multiplication and shift divides all the groups at once.
inline uint32_t four_digits(uint32_t value) {
  const uint32_t hundreds = value * 10'486 >> 20;
  const uint32_t twos = hundreds | (value - hundreds * 100) << 16;
  const uint32_t tens = twos * 103 >> 10 & 0x000f000f;
  return tens | (twos - tens * 10) << 8;
}

inline uint64_t eight_digits(uint32_t value) {
  const uint64_t fours = value / 10'000 | uint64_t{value % 10'000} << 32;
  const uint64_t hundreds = fours * 10'486 >> 20 & 0x7f0000007f;
  const uint64_t twos = hundreds | (fours - hundreds * 100) << 16;
  const uint64_t tens = twos * 103 >> 10 & 0x000f000f000f000f;
  return tens | (twos - tens * 10) << 8;
}

template <class Digits>
char* put_digits(char* at, Digits digits, unsigned skipped = 0) {
  const Digits text = (digits | static_cast<Digits>(0x3030303030303030)) >> (8 * skipped);
  std::memcpy(at, &text, sizeof text);
  return at + sizeof text - skipped;
}

/// For a value that seldom has just one digit.
HIPSENTRY_FREQUENT char* put_long_decimal(char* at, uint64_t value);

inline char* put_decimal(char* at, uint64_t value) {
  if (value >= 10) return put_long_decimal(at, value);
  *at = static_cast<char>('0' + value);
  return at + 1;
}

inline char* put_hexadecimal(char* at, uint64_t value) {
  const int zeros = __builtin_clzll(value | 1) / 4;
  const __m128i bytes = _mm_cvtsi64_si128(static_cast<int64_t>(__builtin_bswap64(value << (4 * zeros))));
  const __m128i nibbles = _mm_unpacklo_epi8(_mm_srli_epi64(bytes, 4), bytes) & _mm_set1_epi8(15);
  const __m128i past_nine = _mm_cmpgt_epi8(nibbles, _mm_set1_epi8(9)) & _mm_set1_epi8('a' - '0' - 10);
  const __m128i digits = nibbles + past_nine + _mm_set1_epi8('0');  // No byte carries into the next.
  std::memcpy(at, &digits, sizeof digits);
  return at + 16 - zeros;
}

/// Writes a number that mostly differs from the last in only its lowest 0, 4 or 8 digits, and so keeps the others'
/// text.
template <unsigned kChanging>
class SlowlyChangingNumber {
 public:
  char* put(char* at, uint64_t value) {
    const uint64_t rest = value - base_;
    if (rest >= reach_) return put_anew(at, value);
    std::memcpy(at, text_.data(), text_.size());
    if constexpr (kChanging == 4) return put_digits(at + length_, four_digits(static_cast<uint32_t>(rest)));
    if constexpr (kChanging == 8) return put_digits(at + length_, eight_digits(static_cast<uint32_t>(rest)));
    return at + length_;
  }

 private:
  static constexpr uint32_t kUnit = kChanging == 8 ? 100'000'000 : kChanging == 4 ? 10'000 : 1;

  static constexpr uint64_t kTooLong = 10'000'000'000'000'000;

  HIPSENTRY_RARE char* put_anew(char* at, uint64_t value) {
    char* end = put_decimal(at, value);
    if (value < kUnit || value >= kTooLong) return end;
    base_ = value - value % kUnit;
    reach_ = kUnit;
    length_ = static_cast<uint32_t>(end - at) - kChanging;
    std::memcpy(text_.data(), at, text_.size());
    return end;
  }

  uint64_t base_ = 0;
  uint32_t reach_ = 0;
  uint32_t length_ = 0;
  std::array<char, 16> text_{};
};

}  // namespace hipsentry
