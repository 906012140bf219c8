// Host versions of the kernels that the HIP runtime launches for itself. HIP 5 and 6 give some of them
// different arguments under one name; the number of arguments tells them apart.
#include <algorithm>

#include "kernels.h"
#include "signals.h"

namespace softgpu {
namespace {

using Vector4 = std::array<uint64_t, 4>;

void fill(const Accessor& gpu, uintptr_t address, size_t size, uintptr_t pattern, size_t pattern_size) {
  char* target = gpu.write(address, size);
  size_t done = std::min(size, pattern_size);
  std::memcpy(target, gpu.read(pattern, done), done);
  for (; done < size; done *= 2) std::memcpy(target + done, target, std::min(done, size - done));
}

/// The first four arguments are one buffer as bytes, shorts, ints and longs; three of them are null.
struct TypedBuffer {
  uintptr_t address = 0;
  size_t unit = 1;

  explicit TypedBuffer(const Arguments& arguments) {
    for (size_t i = 0; i < 4; ++i) {
      if (arguments.get(i) == 0) continue;
      address = arguments.get(i);
      unit = size_t{1} << i;
    }
  }
};

void fill_buffer(const Accessor& gpu, const Arguments& arguments) {
  if (arguments.offsets.size() == 8) {
    const TypedBuffer buffer(arguments);
    const size_t pattern_size = arguments.get<uint32_t>(5) * buffer.unit;
    fill(gpu, buffer.address + arguments.get(6) * buffer.unit, arguments.get(7) * pattern_size, arguments.get(4),
         pattern_size);
  } else {
    fill(gpu, arguments.get(0), arguments.get(4) - arguments.get(0), arguments.get(1),
         size_t{arguments.get<uint32_t>(2)} * arguments.get<uint32_t>(3));
  }
}

void fill_rows(const Accessor& gpu, const Arguments& arguments) {
  const TypedBuffer buffer(arguments);
  for (size_t row = 0; row < arguments.get(8); ++row) {
    fill(gpu, buffer.address + (arguments.get(6) + row * arguments.get(9)) * buffer.unit,
         arguments.get(7) * buffer.unit, arguments.get(4), arguments.get<uint32_t>(5) * buffer.unit);
  }
}

void copy_buffer(const Accessor& gpu, const Arguments& arguments) {
  if (arguments.offsets.size() == 6) {
    // The size counts 4-byte words, the last of which holds only the remainder. A remainder of 8 means bytes.
    const auto remainder = arguments.get<uint32_t>(5);
    gpu.copy(arguments.get(1) + arguments.get(3), arguments.get(0) + arguments.get(2),
             remainder == 8 ? arguments.get(4) : (arguments.get(4) - 1) * 4 + remainder);
  } else {
    gpu.copy(arguments.get(1), arguments.get(0), arguments.get(2));
  }
}

void copy_aligned(const Accessor& gpu, const Arguments& arguments) {
  const size_t unit = arguments.get<uint32_t>(5);
  gpu.copy(arguments.get(1) + arguments.get(3) * unit, arguments.get(0) + arguments.get(2) * unit,
           arguments.get(4) * unit);
}

/// Each side is {row pitch, slice pitch, start}; the extent is {x, y, z, bytes per element}.
void copy_box(const Accessor& gpu, const Arguments& arguments) {
  const auto from = arguments.get<Vector4>(2);
  const auto to = arguments.get<Vector4>(3);
  const auto extent = arguments.get<Vector4>(4);
  const size_t unit = std::max<size_t>(extent[3], 1);
  for (size_t z = 0; z < extent[2]; ++z) {
    for (size_t y = 0; y < extent[1]; ++y) {
      gpu.copy(arguments.get(1) + (to[2] + y * to[0] + z * to[1]) * unit,
               arguments.get(0) + (from[2] + y * from[0] + z * from[1]) * unit, extent[0] * unit);
    }
  }
}

/// The target is the first argument if it has 32 bits, and the second if it has 64.
void write_value(const Accessor& gpu, const Arguments& arguments) {
  const size_t size = arguments.get(0) != 0 ? 4 : 8;
  const uint64_t value = arguments.get(2);
  std::memcpy(gpu.write(arguments.get(0) | arguments.get(1), size), &value, size);
}

void wait_for_value(const Accessor& gpu, const Arguments& arguments) {
  const size_t size = arguments.get(0) != 0 ? 4 : 8;
  const uint64_t operand = arguments.get(2);
  wait_until([&] {
    uint64_t value = 0;
    std::memcpy(&value, gpu.read(arguments.get(0) | arguments.get(1), size), size);
    value &= arguments.get(4);
    const std::array met = {value >= operand, value == operand, (value & operand) != 0, ~(value | operand) != 0};
    return met.at(arguments.get(3));
  });
}

}  // namespace

Behaviour builtin_behaviour(std::string_view name) {
  if (name == "__amd_rocclr_fillBufferAligned") return fill_buffer;
  if (name == "__amd_rocclr_fillBufferAligned2D") return fill_rows;
  if (name == "__amd_rocclr_copyBuffer") return copy_buffer;
  if (name == "__amd_rocclr_copyBufferAligned") return copy_aligned;
  if (name.starts_with("__amd_rocclr_copyBufferRect")) return copy_box;
  if (name == "__amd_rocclr_streamOpsWrite") return write_value;
  if (name == "__amd_rocclr_streamOpsWait") return wait_for_value;
  return nullptr;
}

}  // namespace softgpu
