// The benchmark's worker. It prints its figures on one line.
//
//   measure launch BLOCKS   nanoseconds for a launch that bypasses any shim, and for one that does not
//   measure allocate BYTES  nanoseconds for a block of host memory, and for a device block once a 512 MiB APU is full
//   measure churn|churn-pool BYTES   nanoseconds, and calls of the driver, for an allocation with its free
//   measure memory BLOCKS EVENTS LEVELS   KiB of anonymous memory after a tenth of the events, and after all; they
//                                         come from 2^LEVELS stacks
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <string>
#include <vector>

#include "kernels.h"

namespace {

using LaunchFunction = hipError_t (*)(const void*, dim3, dim3, void**, size_t, hipStream_t);
constexpr size_t kUsedBlocks = 1000;
constexpr size_t kBatch = 500;

void must(hipError_t status) {
  if (status != hipSuccess) std::exit(1);
}

/// The thread's own time, which leaves out the simulated GPU's.
double thread_nanoseconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) * 1e9 + static_cast<double>(now.tv_nsec);
}

/// With main and the C library's frames, 36 levels make a stack of 40.
[[gnu::noinline]] double time_batch(int levels, LaunchFunction launch, std::vector<void*>& blocks,
                                    size_t first) {  // NOLINT(misc-no-recursion)
  if (levels > 0) {
    const volatile double time = time_batch(levels - 1, launch, blocks, first);
    return time;
  }
  const double start = thread_nanoseconds();
  for (size_t i = first; i < first + kBatch; ++i) {
    std::array<void*, 3> arguments = {&blocks[i * 3 % kUsedBlocks], &blocks[(i * 3 + 1) % kUsedBlocks],
                                      &blocks[(i * 3 + 2) % kUsedBlocks]};
    must(launch(reinterpret_cast<const void*>(add), dim3(1), dim3(1), arguments.data(), 0, nullptr));
  }
  const double time = (thread_nanoseconds() - start) / kBatch;
  must(hipDeviceSynchronize());
  return time;
}

/// Batches are averaged in groups, so that growing the trace counts, and the median group stands for them all.
double typical(const std::vector<double>& batches) {
  constexpr size_t kGroup = 20;
  std::vector<double> groups(batches.size() / kGroup);
  for (size_t i = 0; i < groups.size() * kGroup; ++i) groups[i / kGroup] += batches[i] / kGroup;
  std::sort(groups.begin(), groups.end());
  return groups[groups.size() / 2];
}

double time_allocations(bool host, size_t size) {
  std::array<void*, 50> blocks{};
  const double start = thread_nanoseconds();
  for (void*& block : blocks) must(host ? hipHostMalloc(&block, size, hipHostMallocCoherent) : hipMalloc(&block, size));
  const double time = (thread_nanoseconds() - start) / static_cast<double>(blocks.size());
  for (void* block : blocks) must(host ? hipHostFree(block) : hipFree(block));
  return time;
}

void compare_allocations(size_t size) {
  void* filler = nullptr;
  // In pieces, since one large block would go to system RAM and leave the device empty.
  for (int i = 0; i < 128; ++i) must(hipMalloc(&filler, 4 << 20));
  for (int i = 0; i < 128; ++i) must(hipMalloc(&filler, 64 << 10));
  std::array<std::vector<double>, 2> times;
  for (size_t round = 0; round < 1000; ++round) times[round % 2].push_back(time_allocations(round % 2 == 0, size));
  std::printf("%f %f", typical(times[0]), typical(times[1]));
}

/// The first rounds fill the shim's hold, and are not counted.
void churn(bool pool, size_t size) {
  constexpr size_t kPairs = 50;
  constexpr size_t kRounds = 100;
  auto* driver_calls = reinterpret_cast<uint64_t (*)()>(dlsym(RTLD_DEFAULT, "simgpu_memory_calls"));
  hipStream_t stream = nullptr;
  must(hipStreamCreate(&stream));
  std::vector<double> times;
  uint64_t calls_before = 0;
  for (size_t round = 0; round < 2 * kRounds; ++round) {
    if (round == kRounds) calls_before = driver_calls();
    const double start = thread_nanoseconds();
    for (size_t pair = 0; pair < kPairs; ++pair) {
      void* block = nullptr;
      must(pool ? hipMallocAsync(&block, size, stream) : hipMalloc(&block, size));
      must(pool ? hipFreeAsync(block, stream) : hipFree(block));
    }
    if (round >= kRounds) times.push_back((thread_nanoseconds() - start) / kPairs);
  }
  std::printf("%f %f", typical(times), static_cast<double>(driver_calls() - calls_before) / (kRounds * kPairs));
}

/// Makes a fill from one of 2^levels stacks, which the bits of `path` choose between.
template <int kTurn>
[[gnu::noinline]] void fill_from(size_t path, int levels, void* block) {  // NOLINT(misc-no-recursion)
  if (levels == 0) return must(hipMemsetAsync(block, 0, 0, nullptr));
  (path % 2 == 0 ? fill_from<0> : fill_from<1>)(path / 2, levels - 1, block);
  __asm__ volatile("" : : "r"(kTurn));  // No tail call, and no merging of the two functions.
}

long anonymous_kib() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "RssAnon:") {
  }
  long kib = 0;
  status >> kib;
  return kib;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  if (std::string(argv[1]) == "allocate") {
    compare_allocations(std::strtoull(argv[2], nullptr, 10));
    return 0;
  }
  if (std::string(argv[1]).rfind("churn", 0) == 0) {
    churn(std::string(argv[1]) == "churn-pool", std::strtoull(argv[2], nullptr, 10));
    return 0;
  }
  const size_t live = std::strtoull(argv[2], nullptr, 10);
  std::vector<void*> used;
  for (size_t i = 0; i < live; ++i) {
    void* block = nullptr;
    must(hipMalloc(&block, 256));
    if (i % (live / kUsedBlocks) == 0) used.push_back(block);
    if (argc > 4) must(hipMemsetAsync(block, 0, 1, nullptr));
  }
  if (argc > 4) {
    const size_t events = std::strtoull(argv[3], nullptr, 10);
    for (size_t i = 1; i <= events; ++i) {
      fill_from<0>(i, std::atoi(argv[4]), used[i % kUsedBlocks]);
      if (i == events / 10 || i == events) std::printf("%ld ", anonymous_kib());
    }
  } else {
    void* runtime = dlopen(std::getenv("MEASURED_RUNTIME"), RTLD_NOW | RTLD_NOLOAD);
    const std::array<LaunchFunction, 2> ways = {
        reinterpret_cast<LaunchFunction>(dlvsym(runtime, "hipLaunchKernel", "hip_4.2")), hipLaunchKernel};
    std::array<std::vector<double>, 2> times;
    for (size_t round = 0; round < 280; ++round)
      times[round % 2].push_back(time_batch(35, ways[round % 2], used, round * kBatch));
    std::printf("%f %f", typical(times[0]), typical(times[1]));
  }
  std::fflush(stdout);
  std::_Exit(0);
}
