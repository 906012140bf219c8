#include "kernels.h"

namespace {

__device__ char value_at(const char* pointer) { return *static_cast<const volatile char*>(pointer); }
__device__ int element() { return static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x); }

}  // namespace

__global__ void touch(const char* pointer) { value_at(pointer); }
__global__ void touch_packed(TwoPointers pointers) { value_at(pointers.first); }
__global__ void touch_counted(CountedPointer span) { value_at(span.data); }
__global__ void touch_wide(WideArguments arguments) { value_at(arguments.slots[0]); }

__global__ void touch_range(const char* begin, const char* end) {
  if (begin != end) value_at(begin);
}

__global__ void hold_two(char* /*first*/, void* /*second*/) {}
__global__ void overwrite(char* __restrict__ pointer) { *pointer = 1; }
__global__ void hold_wide(WideArguments /*arguments*/) {}
__global__ void poke(char* pointer, long offset, char value) { pointer[offset] = value; }
__global__ void poke_second(const char* /*unused*/, char* pointer, long offset) { pointer[offset] = 1; }
__global__ void copy_byte(char* __restrict__ to, const char* __restrict__ from) { *to = *from; }
__global__ void chase(char* const* table) { value_at(table[0]); }

__global__ void read_when_told(const char* data, const char* flag) {
  while (value_at(flag) == 0) {
  }
  value_at(data);
}

__global__ void insist_on_zero(const char* pointer) {
  if (value_at(pointer) != 0) __builtin_trap();
}

__global__ void __launch_bounds__(64) narrow(int /*unused*/) {}

__global__ void scale_rows(float* rows, int count) {
  if (element() < count) rows[element()] *= 2;
}

__global__ void add(float* sum, const float* left, const float* right) {
  sum[element()] = left[element()] + right[element()];
}
