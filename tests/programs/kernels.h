// The test kernels. The simulated GPU runs kernels.hip as compiled for the host, so a kernel needs nothing but its
// definition there and a line here. It must not be overloaded, wait at a barrier or use lane operations.
#pragma once

#include <hip/hip_runtime.h>

#ifndef KERNEL
#define KERNEL(name, ...) __global__ void name(__VA_ARGS__)
#endif

struct TwoPointers {
  char* first;
  char* second;
};

struct WideArguments {
  char* slots[32];  // NOLINT(modernize-avoid-c-arrays): device code cannot call std::array's members.
  int used;
};

struct CountedPointer {
  char* data;
  size_t count;
};

/// In a struct, a round address may be taken for a small number or a factor beside padding. A block's start is random,
/// so a scenario that expects a finding there points this far into its block.
constexpr size_t kUnroundOffset = 68 << 10;

/// These read the first byte that they are given.
KERNEL(touch, const char* pointer);
KERNEL(touch_packed, TwoPointers pointers);
KERNEL(touch_wide, WideArguments arguments);
KERNEL(touch_counted, CountedPointer span);
KERNEL(touch_range, const char* begin, const char* end);

/// These read nothing.
KERNEL(hold_two, char* first, void* second);
KERNEL(hold_wide, WideArguments arguments);

KERNEL(poke, char* pointer, long offset, char value);

KERNEL(poke_second, const char* unused, char* pointer, long offset);

/// From ROCm 7's compiler, the code object says what these read and write.
KERNEL(overwrite, char* __restrict__ pointer);
KERNEL(copy_byte, char* __restrict__ to, const char* __restrict__ from);

/// Reads the byte that the table's first entry points at.
KERNEL(chase, char* const* table);

/// Spins until the flag is set, and then reads the data.
KERNEL(read_when_told, const char* data, const char* flag);

/// Traps unless the first byte is zero, as a failed assert does.
KERNEL(insist_on_zero, const char* pointer);

/// It does nothing, and may have no more than 64 threads in a block.
KERNEL(narrow, int unused);

/// These have a thread for each element.
KERNEL(scale_rows, float* rows, int count);
KERNEL(add, float* sum, const float* left, const float* right);
