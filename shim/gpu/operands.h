// The bytes that a fill or a copy of rows and slices reaches.
#pragma once

#include <algorithm>

#include "tracer/events/events.h"

namespace hipsentry {

/// Saturates, so that an absurd size stays absurd.
constexpr uint64_t product(uint64_t left, uint64_t right) {
  uint64_t result = 0;
  return __builtin_mul_overflow(left, right, &result) ? UINT64_MAX : result;
}

/// A width in bytes, a height in rows and a depth in slices; or a position in those units.
struct Extent {
  size_t width = 0;
  size_t height = 0;
  size_t depth = 0;
};

enum class Side : uint8_t { kDevice, kMaybeHost };

inline Operand bytes_at(const void* pointer, uint64_t size, Side side = Side::kDevice) {
  return {.address = Address::of(pointer), .size = size, .maybe_host = side == Side::kMaybeHost};
}

struct PitchedMemory {
  const void* pointer = nullptr;
  size_t pitch = 0;
  size_t rows_per_slice = 0;

  Operand box(Extent extent, Side side = Side::kDevice, Extent position = {}) const {
    // A pitch or a slice height of 0 means that nothing lies between rows or slices.
    const size_t row = pitch != 0 ? pitch : extent.width;
    const uint64_t slice = product(row, rows_per_slice != 0 ? rows_per_slice : extent.height);
    const Address first =
        Address::of(pointer) + position.width + product(position.height, row) + product(position.depth, slice);
    if (extent.width == 0 || extent.height == 0 || extent.depth == 0) return bytes_at(first.pointer(), 0, side);
    const Address size = Address{extent.width} + product(extent.height - 1, row) + product(extent.depth - 1, slice);
    Operand operand = bytes_at(first.pointer(), size.value, side);
    operand.strided = size.value != product(product(extent.width, extent.height), extent.depth);
    return operand;
  }
};

inline Operand rows_at(const void* pointer, size_t pitch, size_t width, size_t height, Side side = Side::kDevice) {
  return PitchedMemory{pointer, pitch}.box({width, height, 1}, side);
}

/// A fill's value as the four bytes that it repeats.
constexpr uint32_t repeated(uint32_t value, size_t element_size) {
  if (element_size == 1) return (value & 0xff) * 0x01010101;
  return element_size == 2 ? (value & 0xffff) * 0x00010001 : value;
}

}  // namespace hipsentry
