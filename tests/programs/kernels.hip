#include "kernels.h"

namespace {
__device__ void read(const char* pointer) { static_cast<void>(*static_cast<const volatile char*>(pointer)); }
}  // namespace

__global__ void touch(const char* pointer) { read(pointer); }
__global__ void touch_packed(TwoPointers pointers) { read(pointers.first); }
__global__ void touch_wide(WideArguments arguments) { read(arguments.slots[0]); }

__global__ void touch_range(const char* begin, const char* end) {
  if (begin != end) read(begin);
}

__global__ void hold_wide(WideArguments /*arguments*/) {}
__global__ void poke(char* pointer, long offset, char value) { pointer[offset] = value; }
__global__ void chase(char* const* table) { read(table[0]); }
