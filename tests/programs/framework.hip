// A library that stands for a framework: it is loaded late, and launches the kernels.
#include "kernels.h"

// At -O2 the one-line functions become tail calls, so no return address leads back here.
extern "C" {

int framework_allocate(void** block, size_t size) { return hipHostMalloc(block, size, hipHostMallocDefault); }
int framework_free(void* block) { return hipHostFree(block); }
int framework_allocate_on_gpu(void** block, size_t size) { return hipMalloc(block, size); }
int framework_free_on_gpu(void* block) { return hipFree(block); }
int framework_wait() { return hipDeviceSynchronize(); }

int framework_launch(const char* data, const char* flag) {
  read_when_told<<<1, 1>>>(data, flag);  // @use
  return hipGetLastError();
}

int framework_scale(float* values, int count) {
  scale_rows<<<(count + 255) / 256, 256>>>(values, count);
  return hipGetLastError();
}
}
