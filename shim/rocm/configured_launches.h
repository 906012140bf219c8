// What hipConfigureCall and hipSetupArgument have said so far, for each thread's next hipLaunchByPtr.
#pragma once

#include <unordered_map>

#include "shim/interpose/fork_shield.h"
#include "shim/interpose/thread_state.h"
#include "shim/rocm/hip_abi.h"

namespace hipsentry {

/// Thread-safe.
class ConfiguredLaunches {
 public:
  struct Configuration {
    hip::Dim3 grid{}, block{};
    void* stream = nullptr;
    std::vector<char> arguments;
  };

  void begin(Configuration configuration) {
    const Lock lock(mutex_);
    by_thread_[thread_id()] = std::move(configuration);
  }

  void set_argument(const void* value, size_t size, size_t offset) {
    const Lock lock(mutex_);
    const auto found = by_thread_.find(thread_id());
    if (found == by_thread_.end() || size == 0) return;
    std::vector<char>& bytes = found->second.arguments;
    bytes.resize(std::max(bytes.size(), offset + size));
    std::memcpy(&bytes[offset], value, size);
  }

  Configuration take() {
    const Lock lock(mutex_);
    auto found = by_thread_.extract(thread_id());
    return found ? std::move(found.mapped()) : Configuration{};
  }

 private:
  std::mutex mutex_;
  std::unordered_map<uint32_t, Configuration> by_thread_;
};

}  // namespace hipsentry
