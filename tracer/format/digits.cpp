#include "tracer/format/digits.h"

namespace hipsentry {
namespace {

constexpr uint64_t kNineDigits = 100'000'000;
constexpr uint64_t kEightZeros = 0x3030303030303030;

/// One digit in each byte, the first in the lowest. The number is halved three times, in ever narrower lanes of the
/// word.
uint64_t eight_digits(uint64_t value) {
  const uint64_t fours = value / 10'000 | value % 10'000 << 32;
  const uint64_t hundreds = fours * 10'486 >> 20 & 0x7f0000007f;
  const uint64_t twos = hundreds | (fours - hundreds * 100) << 16;
  const uint64_t tens = twos * 103 >> 10 & 0x000f000f000f000f;
  return tens | (twos - tens * 10) << 8;
}

char* put_digits(char* at, uint64_t digits, unsigned skipped) {
  const uint64_t text = (digits | kEightZeros) >> (8 * skipped);
  std::memcpy(at, &text, sizeof text);
  return at + sizeof text - skipped;
}

char* put_leading_digits(char* at, uint64_t value) {
  const uint64_t digits = eight_digits(value);
  return put_digits(at, digits, static_cast<unsigned>(__builtin_ctzll(digits)) / 8);
}

}  // namespace

[[gnu::hot, gnu::noinline]] char* put_four_digits_at_most(char* at, uint32_t value) {
  const uint32_t hundreds = value * 10'486 >> 20;
  const uint32_t twos = hundreds | (value - hundreds * 100) << 16;
  const uint32_t tens = twos * 103 >> 10 & 0x000f000f;
  const uint32_t digits = tens | (twos - tens * 10) << 8;
  return put_digits(at, digits, static_cast<unsigned>(__builtin_ctz(digits)) / 8) - 4;
}

[[gnu::hot, gnu::noinline]] char* put_long_decimal(char* at, uint64_t value) {
  if (value < kNineDigits) return put_leading_digits(at, value);
  const uint64_t upper = value / kNineDigits;
  if (upper >= kNineDigits) [[unlikely]] {
    at = put_digits(put_leading_digits(at, upper / kNineDigits), eight_digits(upper % kNineDigits), 0);
  } else {
    at = put_leading_digits(at, upper);
  }
  return put_digits(at, eight_digits(value % kNineDigits), 0);
}

}  // namespace hipsentry
