#include "machine.h"

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <vector>

namespace softgpu {
namespace {

std::string setting(const char* name, const char* fallback) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : fallback;
}

/// SOFTGPU_DEVICES lists the GPUs as KIND:MIB, for example "apu:512,discrete:8192".
struct Gpus {
  std::vector<Gpu> list;

  Gpus() {
    std::istringstream text(setting("SOFTGPU_DEVICES", "discrete:8192"));
    for (std::string entry; std::getline(text, entry, ',');) {
      const size_t colon = entry.find(':');
      const std::string kind = entry.substr(0, colon);
      const size_t mib = colon == std::string::npos ? 0 : std::strtoull(&entry[colon + 1], nullptr, 10);
      if ((kind != "apu" && kind != "discrete") || mib == 0) {
        std::fprintf(stderr, "softgpu: SOFTGPU_DEVICES has '%s'; write apu:MIB or discrete:MIB\n", entry.c_str());
        std::abort();
      }
      list.push_back({.apu = kind == "apu", .capacity = mib << 20});
    }
  }
};

struct Isa {
  std::string name = setting("SOFTGPU_ISA", "gfx1030");
};

}  // namespace

size_t gpu_count() { return immortal<Gpus>().list.size(); }

const Gpu& gpu(uint64_t agent) { return immortal<Gpus>().list.at(agent - kFirstGpuAgent); }

size_t capacity_of(uint64_t agent) {
  constexpr size_t kHostCapacity = size_t{64} << 30;
  return agent == kCpuAgent ? kHostCapacity : gpu(agent).capacity;
}

const std::string& isa_name() { return immortal<Isa>().name; }

uint64_t now_ns() { return static_cast<uint64_t>(std::chrono::steady_clock::now().time_since_epoch().count()); }

}  // namespace softgpu
