// A library that stands for a framework: it is loaded late, and launches the kernels.
#include <hip/hip_runtime.h>

__global__ void read_when_told(const char* data, const char* flag) {
  while (*static_cast<const volatile char*>(flag) == 0) {
  }
  static_cast<void>(*static_cast<const volatile char*>(data));
}

// At -O2 the one-line functions become tail calls, so no return address leads back here.
extern "C" {

int framework_allocate(void** block, size_t size) { return hipHostMalloc(block, size, hipHostMallocDefault); }
int framework_free(void* block) { return hipHostFree(block); }
int framework_wait() { return hipDeviceSynchronize(); }

int framework_launch(const char* data, const char* flag) {
  read_when_told<<<1, 1>>>(data, flag);  // @use
  return hipGetLastError();
}
}
