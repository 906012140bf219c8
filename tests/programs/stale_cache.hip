// The demo: a cache is reset while a layer still has a pointer into it.
#include <cstdio>

#include "kernels.h"

struct Cache {
  float* storage = nullptr;

  bool fill() { return hipMalloc(&storage, 3 << 20) == hipSuccess; }
  bool reset() const { return hipFree(storage) == hipSuccess; }
};

bool forward(float* rows) {
  scale_rows<<<4, 256>>>(rows, 1024);
  return hipDeviceSynchronize() == hipSuccess;
}

int main() {
  Cache cache;
  if (!cache.fill()) return 1;
  float* rows = cache.storage + 146432;
  if (!forward(rows) || !cache.reset() || !forward(rows)) return 1;
  std::puts("done");
}
