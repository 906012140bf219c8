// Numbers as text, eight or sixteen digits at a time. Each function returns the end of its text, and may scribble on
// the kDigitRoom bytes from `at`.
#pragma once

#include <emmintrin.h>

#include <cstdint>
#include <cstring>

namespace hipsentry {

constexpr size_t kDigitRoom = 32;

char* put_long_decimal(char* at, uint64_t value);
char* put_four_digits_at_most(char* at, uint32_t value);

inline char* put_decimal(char* at, uint64_t value) {
  if (value >= 10'000) return put_long_decimal(at, value);
  if (value >= 10) return put_four_digits_at_most(at, static_cast<uint32_t>(value));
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

}  // namespace hipsentry
