// HIP 5 and 6 give some of these kernels different parameters under one name. Their number tells them apart.
#include "tests/simgpu/runtime_kernels.h"

namespace simgpu {
namespace {

struct Arguments {
  PageTable& memory;
  uint64_t start;
  const std::vector<uint64_t>& offsets;

  uint64_t place(size_t index) const { return start + offsets.at(index); }
  template <class T = uint64_t>
  T get(size_t index) const {
    return memory.get<T>(place(index));
  }
};

/// The first four arguments are one buffer as bytes, shorts, ints and longs; three of them are null.
struct TypedBuffer {
  uint64_t address = 0;
  uint64_t unit = 1;

  explicit TypedBuffer(const Arguments& arguments) {
    for (size_t i = 0; i < 4; ++i) {
      if (arguments.get(i) == 0) continue;
      address = arguments.get(i);
      unit = uint64_t{1} << i;
    }
  }
};

void fill_buffer(PageTable& memory, const Arguments& arguments) {
  if (arguments.offsets.size() == 8) {
    const TypedBuffer buffer(arguments);
    const uint64_t pattern_size = arguments.get<uint32_t>(5) * buffer.unit;
    memory.fill(buffer.address + arguments.get(6) * buffer.unit, arguments.get(7) * pattern_size,
                memory.read(arguments.get(4), pattern_size));
  } else {
    memory.fill(arguments.get(0), arguments.get(4) - arguments.get(0),
                memory.read(arguments.get(1), uint64_t{arguments.get<uint32_t>(2)} * arguments.get<uint32_t>(3)));
  }
}

void fill_rows(PageTable& memory, const Arguments& arguments) {
  const TypedBuffer buffer(arguments);
  const std::string pattern = memory.read(arguments.get(4), arguments.get<uint32_t>(5) * buffer.unit);
  const uint64_t first = buffer.address + arguments.get(6) * buffer.unit;
  const uint64_t width = arguments.get(7) * buffer.unit;
  const uint64_t pitch = arguments.get(9) * buffer.unit;
  for (uint64_t row = 0, rows = arguments.get(8); row < rows; ++row) memory.fill(first + row * pitch, width, pattern);
}

void copy_buffer(PageTable& memory, const Arguments& arguments) {
  if (arguments.offsets.size() == 6) {
    // The size counts 4-byte words, the last of which holds only the remainder. A remainder of 8 means bytes.
    const auto remainder = arguments.get<uint32_t>(5);
    memory.copy(arguments.get(1) + arguments.get(3), arguments.get(0) + arguments.get(2),
                remainder == 8 ? arguments.get(4) : (arguments.get(4) - 1) * 4 + remainder);
  } else {
    memory.copy(arguments.get(1), arguments.get(0), arguments.get(2));
  }
}

void copy_aligned(PageTable& memory, const Arguments& arguments) {
  const uint64_t unit = arguments.get<uint32_t>(5);
  memory.copy(arguments.get(1) + arguments.get(3) * unit, arguments.get(0) + arguments.get(2) * unit,
              arguments.get(4) * unit);
}

/// Each side is {row pitch, slice pitch, start}; the extent is {x, y, z, bytes per element}.
void copy_slices(PageTable& memory, const Arguments& arguments) {
  using Vector4 = std::array<uint64_t, 4>;
  const auto from = arguments.get<Vector4>(2);
  const auto to = arguments.get<Vector4>(3);
  const auto extent = arguments.get<Vector4>(4);
  const uint64_t unit = std::max<uint64_t>(extent[3], 1);
  for (uint64_t z = 0; z < extent[2]; ++z) {
    for (uint64_t y = 0; y < extent[1]; ++y) {
      memory.copy(arguments.get(1) + (to[2] + y * to[0] + z * to[1]) * unit,
                  arguments.get(0) + (from[2] + y * from[0] + z * from[1]) * unit, extent[0] * unit);
    }
  }
}

/// The target is the first argument if it has 32 bits, and the second if it has 64.
void write_value(PageTable& memory, const Arguments& arguments) {
  memory.copy(arguments.get(0) | arguments.get(1), arguments.place(2), arguments.get(0) != 0 ? 4 : 8);
}

bool value_has_come(PageTable& memory, const Arguments& arguments) {
  const uint64_t operand = arguments.get(2);
  uint64_t value =
      arguments.get(0) != 0 ? memory.get<uint32_t>(arguments.get(0)) : memory.get<uint64_t>(arguments.get(1));
  value &= arguments.get(4);
  const std::array met = {value >= operand, value == operand, (value & operand) != 0, ~(value | operand) != 0};
  return met.at(arguments.get(3));
}

/// ROCr's three have no names. Each has the grid's size as its last argument, and they differ in how many come first.
void run_rocr_kernel(PageTable& memory, const Dispatch& launch) {
  const auto pointer = [&](uint64_t index) { return memory.get<uint64_t>(launch.arguments + index * 8); };
  const auto ends_at = [&](uint64_t offset) {
    return memory.get<uint32_t>(launch.arguments + offset) == launch.grid[0];
  };
  // A fill has its start, a second start and its end, and then the value.
  if (ends_at(28)) return memory.fill(pointer(0), pointer(2) - pointer(0), memory.read(launch.arguments + 24, 4));
  // A copy has a source and a destination for each of its two or four phases, and then both ends.
  memory.copy(pointer(1), pointer(0), pointer(ends_at(48) ? 4 : 8) - pointer(0));
}

}  // namespace

bool run_runtime_kernel(PageTable& memory, const LoadedKernel& kernel, const Dispatch& launch) {
  const Arguments arguments{memory, launch.arguments, kernel.offsets};
  const std::string& name = kernel.name;
  if (name == "__amd_rocclr_streamOpsWait") return value_has_come(memory, arguments);
  if (name.empty()) run_rocr_kernel(memory, launch);
  if (name == "__amd_rocclr_fillBufferAligned") fill_buffer(memory, arguments);
  if (name == "__amd_rocclr_fillBufferAligned2D") fill_rows(memory, arguments);
  if (name == "__amd_rocclr_copyBuffer") copy_buffer(memory, arguments);
  if (name == "__amd_rocclr_copyBufferAligned") copy_aligned(memory, arguments);
  if (name.starts_with("__amd_rocclr_copyBufferRect")) copy_slices(memory, arguments);
  if (name == "__amd_rocclr_streamOpsWrite") write_value(memory, arguments);
  return true;  // The others, for images and the device's heap, do nothing here.
}

}  // namespace simgpu
