#include "tracer/write/digits.h"

namespace hipsentry {
namespace {

constexpr uint32_t kNineDigits = 100'000'000;

template <class Digits>
char* put_leading_digits(char* at, Digits digits) {
  constexpr Digits kLastDigit = Digits{1} << (8 * (sizeof digits - 1));  // It stays even if it is zero.
  return put_digits(at, digits, static_cast<unsigned>(__builtin_ctzll(digits | kLastDigit)) / 8);
}

HIPSENTRY_RARE char* put_very_long_decimal(char* at, uint64_t value) {
  return put_digits(put_long_decimal(at, value / kNineDigits),
                    eight_digits(static_cast<uint32_t>(value % kNineDigits)));
}

}  // namespace

char* put_long_decimal(char* at, uint64_t value) {
  if (value < 10'000) return put_leading_digits(at, four_digits(static_cast<uint32_t>(value)));
  if (value < kNineDigits) return put_leading_digits(at, eight_digits(static_cast<uint32_t>(value)));
  return put_very_long_decimal(at, value);
}

}  // namespace hipsentry
