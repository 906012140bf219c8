#include "tools/self_test/planted_bugs.h"

#include <unistd.h>

#include "tools/launch/process_calls.h"
#include "tools/self_test/loaded_runtime.h"

namespace hipsentry {
namespace {

constexpr size_t kBlockSize = 1 << 20;
constexpr int kDeviceToHost = 2;
constexpr unsigned kNonBlocking = 1;

char* new_block(const LoadedRuntime& hip, size_t size = kBlockSize) { return hip.make<char>("hipMalloc", size); }
void* new_stream(const LoadedRuntime& hip) { return hip.make<void>("hipStreamCreateWithFlags", kNonBlocking); }

/// Compiles a kernel that writes one byte, and returns a function that launches it.
auto poke_kernel(const LoadedRuntime& hip) {
  void* kernel = hip.compile("__global__ void poke(char* block, long offset, char value) { block[offset] = value; }",
                             "_Z4pokePclc");
  return [&hip, kernel](char* block, long offset) {
    char value = 1;
    std::array<void*, 3> arguments = {&block, &offset, &value};
    return hip.call("hipModuleLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments.data(), nullptr);
  };
}

void double_free(const LoadedRuntime& hip, bool buggy) {
  char* block = new_block(hip);
  hip.must("hipFree", block);
  if (buggy) hip.call("hipFree", block);
}

void fill_after_free(const LoadedRuntime& hip, bool buggy) {
  char* block = new_block(hip);
  if (buggy) hip.must("hipFree", block);
  hip.call("hipMemset", block, 0, kBlockSize);
}

void copy_past_end(const LoadedRuntime& hip, bool buggy) {
  std::vector<char> host(kBlockSize + 1);
  char* block = new_block(hip);
  hip.must("hipMemset", block, 0, kBlockSize);
  hip.call("hipMemcpy", host.data(), block, buggy ? kBlockSize + 1 : kBlockSize, kDeviceToHost);
}

void unordered_fills(const LoadedRuntime& hip, bool buggy) {
  char* block = new_block(hip);
  void* first = new_stream(hip);
  void* second = new_stream(hip);
  hip.must("hipMemsetAsync", block, 1, kBlockSize, first);
  if (!buggy) hip.must("hipStreamSynchronize", first);
  hip.call("hipMemsetAsync", block, 2, kBlockSize, second);
}

void replay_after_free(const LoadedRuntime& hip, bool buggy) {
  char* block = new_block(hip);
  void* stream = new_stream(hip);
  void* graph = nullptr;
  hip.must("hipStreamBeginCapture", stream, 0);
  hip.must("hipMemsetAsync", block, 0, kBlockSize, stream);
  hip.must("hipStreamEndCapture", stream, &graph);
  void* executable = hip.make<void>("hipGraphInstantiate", graph, nullptr, nullptr, size_t{0});
  if (buggy) hip.must("hipFree", block);
  hip.call("hipGraphLaunch", executable, stream);
}

void launch_after_free(const LoadedRuntime& hip, bool buggy) {
  const auto poke = poke_kernel(hip);
  char* block = new_block(hip);
  if (buggy) hip.must("hipFree", block);
  poke(block, 0);
}

void kernel_past_end(const LoadedRuntime& hip, bool buggy) {
  constexpr long kSize = 1024;
  poke_kernel(hip)(new_block(hip, kSize), buggy ? kSize : kSize - 1);
}

}  // namespace

std::span<const PlantedBug> planted_bugs() {
  static constexpr std::array kBugs = {
      PlantedBug{"double-free", "a block is freed twice", Kind::kDoubleFree, "", double_free},
      PlantedBug{"fill-after-free", "a freed block is filled", Kind::kUseAfterFree, "", fill_after_free},
      PlantedBug{"copy-past-end", "a copy reads one byte too many", Kind::kOutOfBounds, "", copy_past_end},
      PlantedBug{"stream-race", "two streams write one block, in no order", Kind::kStreamRace, "", unordered_fills},
      PlantedBug{"replay-after-free", "a graph is replayed on a freed block", Kind::kUseAfterFree, "",
                 replay_after_free},
      PlantedBug{"launch-after-free", "a kernel is given a freed block", Kind::kUseAfterFree, "poke",
                 launch_after_free},
      PlantedBug{"kernel-past-end", "a kernel writes one byte past its block", Kind::kGpuFault, "poke",
                 kernel_past_end}};
  return kBugs;
}

void run_planted_bug(std::string_view name, bool buggy, const std::string& runtime) {
  constexpr unsigned kLongestSeconds = 120;
  const auto bugs = planted_bugs();
  const auto bug = std::find_if(bugs.begin(), bugs.end(), [&](const PlantedBug& one) { return one.name == name; });
  if (bug == bugs.end()) throw BadInput(fmt::format("no planted bug is called '{}'", name));
  disable_core_files();
  alarm(kLongestSeconds);
  const LoadedRuntime hip(runtime);
  bug->program(hip, buggy);
  hip.must("hipDeviceSynchronize");
  if (!buggy) hip.must("hipGetLastError");
}

}  // namespace hipsentry
