// A pluggable allocator with no cache, built against a runtime that may not be the framework's.
#include <hip/hip_runtime_api.h>

extern "C" {

int plugin_allocate(void** block, size_t size) { return hipHostMalloc(block, size, hipHostMallocDefault); }
int plugin_free(void* block) { return hipHostFree(block); }
}
