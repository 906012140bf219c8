// Device code is not executed. The kernels that matter to tests have a host version, chosen by name.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

#include "faults.h"

namespace softgpu {

/// A dispatch's explicit arguments.
struct Arguments {
  const char* segment;
  const std::vector<size_t>& offsets;

  template <class T = uintptr_t>
  T get(size_t index) const {
    T value;
    std::memcpy(&value, segment + offsets.at(index), sizeof value);
    return value;
  }
};

using Behaviour = void (*)(const Accessor& gpu, const Arguments& arguments);

struct Kernel {
  std::array<char, 64> descriptor{};  ///< First, because the runtime reads it through the kernel's handle.
  std::vector<size_t> argument_offsets;
  Behaviour behaviour = nullptr;
  bool builtin = false;
};

/// The runtime's own fill, copy and stream kernels. Null for any other name.
Behaviour builtin_behaviour(std::string_view name);

/// The kernels of tests/programs/kernels.h. Null for any other name.
Behaviour test_behaviour(std::string_view name);

inline void run_kernel(uint64_t agent, const Kernel& kernel, const void* segment) {
  if (kernel.behaviour == nullptr) return;
  kernel.behaviour({agent, kernel.builtin ? kAllAgents : only(agent)},
                   {static_cast<const char*>(segment), kernel.argument_offsets});
}

}  // namespace softgpu
