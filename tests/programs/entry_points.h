// For scenarios that try a family of entry points on one freed block. Fixed, the block is live and the results are
// checked. Each call prints its function's name, so that a test can expect a finding for every one.
#pragma once

#include "scenario.h"

#define VIA(function, ...) (std::puts(#function), TRY(function(__VA_ARGS__)))  // @use
#define VIA_NAME(name, ...) \
  (has_function(name) ? (std::puts(name), settle(), TRY(call_by_name(name, __VA_ARGS__)), settle()) : void())

/// Some of the calls are on other streams than their neighbours, and would race with them.
inline void settle() { CHECK(hipDeviceSynchronize()); }

constexpr size_t kPitch = 256;
constexpr size_t kRows = 4;
constexpr size_t kBytes = kPitch * kRows;

inline char* doomed_block() {
  char* block = new_block(kMiB);
  if (buggy) CHECK(hipFree(block));
  return block;
}

inline void expect_byte(const char* device_pointer, char value) {
  CHECK(hipDeviceSynchronize());
  if (!buggy) EXPECT(byte_at(device_pointer) == value);
}
