#include "tracer/system/machine_facts.h"

#include <fmt/format.h>

#include <algorithm>

#include "tracer/system/gpu_topology.h"
#include "tracer/system/small_files.h"

namespace hipsentry {
namespace {

std::string first_line_of(const std::string& path) {
  const std::string text = read_small_file(path);
  return text.substr(0, text.find('\n'));
}

/// "0x83", from a file's "0x00000083".
std::string firmware_version(const std::string& text) {
  const size_t digits = text.find_first_not_of("0x");
  return digits != std::string::npos ? "0x" + text.substr(digits) : "";
}

/// Empty if it is not known. The GPU's first link is the one to its CPU.
std::string atomics_of(const std::string& root, const GpuNode& gpu) {
  constexpr uint64_t kNoAtomics = 4 | 8;
  const std::string link = fmt::format("{}/sys/class/kfd/kfd/topology/nodes/{}/io_links/0/properties", root, gpu.node);
  const std::optional<uint64_t> flags = gpu.is_apu() ? std::nullopt : keyed_number(read_small_file(link), "flags");
  return !flags ? "" : (*flags & kNoAtomics) != 0 ? "no" : "yes";
}

/// A kernel may be built to pass through, so the boot line counts only where the GPU's own group says nothing.
std::string iommu_of(const std::string& root, const std::string& device) {
  if (const std::string type = first_line_of(device + "/iommu_group/type"); !type.empty())
    return type == "identity" ? "passthrough" : "translated";
  const std::string boot_line = read_small_file(root + "/proc/cmdline");
  if (boot_line.find("iommu=pt") != std::string::npos) return "passthrough";
  if (boot_line.find("iommu=off") != std::string::npos) return "off";
  return boot_line.find("iommu=on") != std::string::npos ? "translated" : "";
}

}  // namespace

void add_facts(std::vector<Fact>& known, std::span<const Fact> more) {
  constexpr size_t kMostFacts = 160;
  for (const Fact& fact : more) {
    if (known.size() < kMostFacts && std::find(known.begin(), known.end(), fact) == known.end()) known.push_back(fact);
  }
}

std::vector<Fact> read_machine_facts(const std::string& root) {
  std::vector<Fact> facts;
  const auto add = [&](const char* name, std::string value) {
    if (!value.empty()) add_facts(facts, std::array{Fact{name, std::move(value)}});
  };
  add("kernel", first_line_of(root + "/proc/sys/kernel/osrelease"));
  add("max_map_count", first_line_of(root + "/proc/sys/vm/max_map_count"));
  if (const auto limit = keyed_number(read_small_file(root + "/proc/self/limits"), "Max open files"))
    add("open_files", fmt::to_string(*limit));

  const std::vector<GpuNode> gpus = read_gpu_nodes(root);
  if (gpus.empty()) return facts;
  add("gpus", fmt::to_string(gpus.size()));
  // Only AMD's own build of the driver has a version.
  const std::string version = first_line_of(root + "/sys/module/amdgpu/version");
  add("driver", version.empty() ? "in-tree" : "dkms " + version);
  if (const auto saves_waves = leading_number(read_small_file(root + "/sys/module/amdgpu/parameters/cwsr_enable")))
    add("cwsr", *saves_waves != 0 ? "on" : "off");
  for (const GpuNode& gpu : gpus) {
    const std::string device = fmt::format("{}/sys/class/drm/renderD{}/device", root, gpu.render_minor);
    if (gpu.target != 0) add("gfx", gpu.architecture());
    if (gpu.is_apu()) add("apu", gpu.architecture());
    add("mes", firmware_version(first_line_of(device + "/fw_version/mes_fw_version")));
    add("atomics", atomics_of(root, gpu));
    add("iommu", iommu_of(root, device));
  }
  return facts;
}

}  // namespace hipsentry
