// Small programs for the CUDA driver, with one bug each, used as those of scenario.h are. They open libcuda.so.1 as
// the CUDA runtime does, so they run on the real driver and on the stand-in.
#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>

namespace {

bool buggy = true;
void* driver = nullptr;
constexpr size_t kMiB = 1 << 20;

void expect(int status, const char* what) {
  if (status == 0 || buggy) return;
  std::fprintf(stderr, "%s failed with %d\n", what, status);
  std::exit(1);
}

// A macro, so that a report names the scenario's own line. Each argument must be a pointer or have its parameter's
// size.
#define CU(name, ...) expect(reinterpret_cast<int (*)(...)>(dlsym(driver, #name))(__VA_ARGS__), #name)

constexpr const char* kTouch = ".version 7.0\n.target sm_52\n.address_size 64\n.entry touch(.param .u64 a) { ret; }";
constexpr const char* kScale =
    ".version 7.0\n.target sm_52\n.address_size 64\n.entry scale(.param .u32 n, .param .u64 a) { ret; }";

constexpr const char* kPoke =
    ".version 7.0\n.target sm_52\n.address_size 64\n.entry poke(.param .u64 in, .param .u64 out, .param .u64 at) {\n"
    ".reg .u64 a, b; ld.param.u64 a, [out]; ld.param.u64 b, [at]; add.u64 a, a, b; st.global.u8 [a], 1; ret; }";

void* kernel_of(const char* ptx, const char* name) {
  void* module = nullptr;
  void* kernel = nullptr;
  CU(cuModuleLoadData, &module, ptx);
  CU(cuModuleGetFunction, &kernel, module, name);
  return kernel;
}

#define LAUNCH(kernel, stream, ...) \
  CU(cuLaunchKernel, kernel, 1, 1, 1, 1, 1, 1, 0, stream, std::to_array<void*>({__VA_ARGS__}).data(), nullptr)

void* new_stream() {
  void* stream = nullptr;
  CU(cuStreamCreate, &stream, 1);
  return stream;
}

void use_primary_context() {
  void* context = nullptr;
  CU(cuDevicePrimaryCtxRetain, &context, 0);
  CU(cuCtxSetCurrent, context);
}

void launch_after_free() {
  void* kernel = kernel_of(kTouch, "touch");
  void* block = nullptr;
  CU(cuMemAlloc_v2, &block, 3 * kMiB);  // @alloc
  if (buggy) CU(cuMemFree_v2, block);   // @free
  LAUNCH(kernel, nullptr, &block);      // @use
}

/// It takes guards to make this fail.
void overrun_before_more_work() {
  void* kernel = kernel_of(kPoke, "poke");
  void* input = nullptr;
  void* output = nullptr;
  CU(cuMemAlloc_v2, &input, size_t{4096});
  CU(cuMemAlloc_v2, &output, size_t{4000});  // @alloc
  int64_t inside = 0;
  int64_t outside = buggy ? 4000 : 3999;
  LAUNCH(kernel, nullptr, &input, &output, &inside);
  LAUNCH(kernel, nullptr, &input, &output, &outside);  // @use
  for (int i = 0; i < 40; ++i) LAUNCH(kernel, nullptr, &input, &output, &inside);
  CU(cuCtxSynchronize, nullptr);
  CU(cuMemFree_v2, output);
}

void double_free_by_looked_up_function() {
  int (*free_block)(void*) = nullptr;
  CU(cuGetProcAddress_v2, "cuMemFree", &free_block, 12000, uint64_t{0}, nullptr);
  void* block = nullptr;
  CU(cuMemAlloc_v2, &block, kMiB);           // @alloc
  expect(free_block(block), "");             // @free
  if (buggy) expect(free_block(block), "");  // @use
}

void fill_past_last_row() {
  void* block = nullptr;
  size_t pitch = 0;
  CU(cuMemAllocPitch_v2, &block, &pitch, size_t{100}, size_t{8}, 4);          // @alloc
  CU(cuMemsetD2D16_v2, block, pitch, 7, pitch / 2, size_t{buggy ? 9U : 8U});  // @use
}

void copy_from_freed_block() {
  void* device = nullptr;
  void* host = nullptr;
  CU(cuMemAlloc_v2, &device, kMiB);  // @alloc
  CU(cuMemAllocHost_v2, &host, kMiB);
  if (buggy) CU(cuMemFree_v2, device);      // @free
  CU(cuMemcpyDtoH_v2, host, device, kMiB);  // @use
  CU(cuMemFreeHost, host);
}

void free_on_another_stream() {
  void* worker = new_stream();
  void* other = new_stream();
  void* block = nullptr;
  void* event = nullptr;
  CU(cuEventCreate, &event, 0);
  CU(cuMemAllocAsync, &block, kMiB, worker);  // @alloc
  const auto order = [&] {
    CU(cuEventRecord, event, worker);
    CU(cuStreamWaitEvent, other, event, 0);
  };
  order();
  CU(cuMemsetD8Async, block, 1, kMiB, worker);  // @use
  if (!buggy) order();
  CU(cuMemFreeAsync, block, other);  // @free
}

void fill_after_unmap() {
  const std::array<int, 8> on_device_0 = {1, 0, 1, 0};
  const std::array<int, 3> read_write = {1, 0, 3};
  constexpr uint64_t kNone = 0;
  void* range = nullptr;
  void* physical = nullptr;
  CU(cuMemAddressReserve, &range, 2 * kMiB, kNone, nullptr, kNone);
  CU(cuMemCreate, &physical, 2 * kMiB, on_device_0.data(), kNone);
  CU(cuMemMap, range, 2 * kMiB, kNone, physical, kNone);  // @alloc
  CU(cuMemSetAccess, range, 2 * kMiB, read_write.data(), size_t{1});
  if (buggy) CU(cuMemUnmap, range, 2 * kMiB);    // @free
  CU(cuMemsetD8Async, range, 1, kMiB, nullptr);  // @use
}

void runs_out() {
  void* block = nullptr;
  CU(cuMemAlloc_v2, &block, buggy ? size_t{1} << 45 : kMiB);  // @use
}

/// The second kernel may get the first one's handle, and has its pointer in another place.
void launch_in_next_context(void (*replace_context)()) {
  void* block = nullptr;
  LAUNCH(kernel_of(kTouch, "touch"), nullptr, &block);
  replace_context();
  uint32_t count = 1;
  CU(cuMemAlloc_v2, &block, kMiB);                              // @alloc
  if (buggy) CU(cuMemFree_v2, block);                           // @free
  LAUNCH(kernel_of(kScale, "scale"), nullptr, &count, &block);  // @use
}

void kernel_after_reset() {
  launch_in_next_context([] {
    CU(cuDevicePrimaryCtxReset_v2, 0);
    use_primary_context();
  });
}

void kernel_after_context_is_destroyed() {
  static void* context = nullptr;
  CU(cuCtxCreate_v2, &context, 0, 0);
  launch_in_next_context([] {
    CU(cuCtxDestroy_v2, context);
    CU(cuCtxCreate_v2, &context, 0, 0);
  });
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> scenarios = {
      {"launch_after_free", launch_after_free},
      {"overrun_before_more_work", overrun_before_more_work},
      {"double_free_by_looked_up_function", double_free_by_looked_up_function},
      {"fill_past_last_row", fill_past_last_row},
      {"copy_from_freed_block", copy_from_freed_block},
      {"free_on_another_stream", free_on_another_stream},
      {"fill_after_unmap", fill_after_unmap},
      {"runs_out", runs_out},
      {"kernel_after_reset", kernel_after_reset},
      {"kernel_after_context_is_destroyed", kernel_after_context_is_destroyed}};
  driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (argc < 2 || !scenarios.contains(argv[1]) || driver == nullptr) return 2;
  buggy = argc < 3 || std::string(argv[2]) != "fixed";
  CU(cuInit, 0);
  use_primary_context();
  scenarios.at(argv[1])();
  CU(cuCtxSynchronize);
  return 0;
}
