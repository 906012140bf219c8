// The hardware that the software GPU pretends to be, as set by the SOFTGPU_* variables.
#pragma once

#include <hsa/hsa.h>

#include <cstdint>
#include <cstring>
#include <string>

namespace softgpu {

constexpr uint64_t kCpuAgent = 1;
constexpr uint64_t kFirstGpuAgent = 2;
constexpr size_t kPageSize = 4096;

struct Gpu {
  bool apu = false;
  size_t capacity = 0;
};

size_t gpu_count();
const Gpu& gpu(uint64_t agent);
size_t capacity_of(uint64_t agent);
const std::string& isa_name();

/// Each agent has three pools. A pool's handle holds its agent and its kind.
enum class PoolKind : uint8_t { kCoarse, kFine, kKernargOrGroup };
constexpr uint64_t kPoolsPerAgent = 3;
constexpr uint64_t pool_agent(uint64_t pool) { return pool / kPoolsPerAgent; }
constexpr PoolKind pool_kind(uint64_t pool) { return static_cast<PoolKind>(pool % kPoolsPerAgent); }

/// Answers an HSA `get_info` query.
template <class T>
hsa_status_t answer(void* out, const T& value) {
  std::memcpy(out, &value, sizeof value);
  return HSA_STATUS_SUCCESS;
}

inline hsa_status_t answer_text(void* out, const std::string& text) {
  std::memcpy(out, text.c_str(), text.size() + 1);
  return HSA_STATUS_SUCCESS;
}

/// State that the runtime may still use while the process exits, so it is never destroyed.
template <class T>
T& immortal() {
  static T& instance = *new T;
  return instance;
}

uint64_t now_ns();

}  // namespace softgpu
