// The test kernels. tests/softgpu/test_kernels.cpp has their host versions.
#pragma once

#include <hip/hip_runtime.h>

struct TwoPointers {
  char* first;
  char* second;
};

struct WideArguments {
  char* slots[32];  // NOLINT(modernize-avoid-c-arrays): device code cannot call std::array's members.
  int used;
};

/// These read the first byte that they are given.
__global__ void touch(const char* pointer);
__global__ void touch_packed(TwoPointers pointers);
__global__ void touch_wide(WideArguments arguments);
__global__ void touch_range(const char* begin, const char* end);

/// It reads nothing.
__global__ void hold_wide(WideArguments arguments);

__global__ void poke(char* pointer, long offset, char value);

/// Reads the byte that the table's first entry points at.
__global__ void chase(char* const* table);
