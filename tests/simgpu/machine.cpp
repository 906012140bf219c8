#include "tests/simgpu/machine.h"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <sstream>

namespace simgpu {
namespace {

GpuModel parse_gpu(const std::string& text) {
  std::istringstream parts(text);
  std::string kind;
  uint64_t mebibytes = 0;
  std::string architecture = ":gfx1030";
  if (!(std::getline(parts, kind, ':') >> mebibytes) || (kind != "discrete" && kind != "smallbar" && kind != "apu"))
    give_up("SIMGPU_DEVICES has '" + text + "', which is not like discrete:8192, smallbar:4096 or apu:512:gfx1150");
  parts >> architecture;
  // The last two digits are hexadecimal, as in gfx90a.
  const size_t minor_at = architecture.size() - 2;
  const auto digit = [&](size_t at) { return std::stoul(architecture.substr(at, 1), nullptr, 16); };
  const uint64_t major = std::stoul(architecture.substr(4, minor_at - 4));
  return {.apu = kind == "apu",
          .large_bar = kind != "smallbar",
          .memory = mebibytes << 20,
          .target = static_cast<uint32_t>(major * 10000 + digit(minor_at) * 100 + digit(minor_at + 1))};
}

Machine read_machine() {
  const char* devices = std::getenv("SIMGPU_DEVICES");
  const char* svm = std::getenv("SIMGPU_SVM");
  Machine described{.svm = svm == nullptr || std::string_view(svm) != "0"};
  std::istringstream list(devices != nullptr ? devices : "discrete:8192");
  for (std::string one; std::getline(list, one, ',');) described.gpus.push_back(parse_gpu(one));
  return described;
}

std::optional<size_t> existing_gpu(uint64_t index) {
  return index < machine().gpus.size() ? std::optional(index) : std::nullopt;
}

}  // namespace

const Machine& machine() {
  static const Machine& described = *new Machine(read_machine());  // The runtime's exit handlers still need it.
  return described;
}

uint64_t host_memory() { return static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * kPageSize; }

std::optional<size_t> gpu_with_id(uint32_t id) { return existing_gpu(id - id_of_gpu(0)); }

std::optional<size_t> gpu_with_render_minor(int64_t minor) {
  return existing_gpu(static_cast<uint64_t>(minor - render_minor_of_gpu(0)));
}

uint64_t system_nanoseconds() {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return static_cast<uint64_t>(now.tv_sec * 1'000'000'000 + now.tv_nsec);
}

void give_up(std::string_view why) {
  std::fprintf(stderr, "simgpu: %.*s\n", static_cast<int>(why.size()), why.data());
  _exit(99);
}

}  // namespace simgpu
