// The simulated machine's hardware, as the environment describes it.
//
//   SIMGPU_DEVICES  KIND:MIB[:gfxNNNN],... where KIND is discrete, smallbar or apu. The default is discrete:8192.
//   SIMGPU_SVM=0    a driver without shared virtual memory, on which registered memory has another address on the GPU.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tracer/base/values.h"

#define SIMGPU_EXPORT extern "C" [[gnu::visibility("default")]]

namespace simgpu {

using hipsentry::kPageSize;
using hipsentry::round_up;

struct GpuModel {
  bool apu = false;
  bool large_bar = true;  ///< The CPU can reach all of its memory.
  uint64_t memory = 0;
  uint32_t target = 0;  ///< As the kernel driver writes it: 100300 is gfx1030.
};

struct Machine {
  std::vector<GpuModel> gpus;
  bool svm = true;
};

const Machine& machine();
uint64_t host_memory();

// A GPU has an index, an id in the driver's calls, and a render node.
constexpr uint32_t id_of_gpu(size_t index) { return 0x5100 + static_cast<uint32_t>(index); }
constexpr int render_minor_of_gpu(size_t index) { return 128 + static_cast<int>(index); }
std::optional<size_t> gpu_with_id(uint32_t id);
std::optional<size_t> gpu_with_render_minor(int64_t minor);

uint64_t system_nanoseconds();
constexpr uint32_t kGpuClockKilohertz = 100'000;
inline uint64_t gpu_ticks() { return system_nanoseconds() / (1'000'000 / kGpuClockKilohertz); }

/// For what the simulation cannot do. A test must not pass by accident after that.
[[noreturn]] void give_up(std::string_view why);

}  // namespace simgpu
