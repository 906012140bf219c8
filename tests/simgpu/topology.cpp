#include "tests/simgpu/topology.h"

#include <unistd.h>

#include <map>

#include "tests/simgpu/machine.h"

namespace simgpu {
namespace {

using Properties = std::vector<std::pair<std::string, uint64_t>>;

class Topology {
 public:
  Topology() {
    const std::string top(kNodesFolder.substr(0, kNodesFolder.rfind('/')));
    files["/sys/module/amdgpu/initstate"] = "live\n";
    files[top + "/generation_id"] = "1\n";
    files[top + "/system_properties"] = "platform_oem 0\nplatform_id 0\nplatform_rev 0\n";
    add_cpu();
    for (size_t index = 0; index < machine().gpus.size(); ++index) add_gpu(index);
  }

  std::map<std::string, std::string, std::less<>> files;

 private:
  static std::string folder_of(size_t node) { return std::string(kNodesFolder) + "/" + std::to_string(node); }

  void add(const std::string& folder, const Properties& properties) {
    std::string& text = files[folder + "/properties"];
    for (const auto& [name, value] : properties) text += name + " " + std::to_string(value) + "\n";
  }

  /// A node's properties say how many parts of each kind it has.
  void add_parts(size_t node, const std::string& kind, const std::vector<Properties>& parts) {
    add(folder_of(node), {{kind + "_count", parts.size()}});
    for (size_t i = 0; i < parts.size(); ++i) add(folder_of(node) + "/" + kind + "/" + std::to_string(i), parts[i]);
  }

  static Properties link(size_t from, size_t to) {
    constexpr uint64_t kPciExpress = 2;
    const uint64_t hops = from == 0 || to == 0 ? 1 : 2;
    return {{"type", kPciExpress}, {"node_from", from}, {"node_to", to}, {"weight", 20 * hops}, {"flags", 1}};
  }

  void add_cpu() {
    files[folder_of(0) + "/gpu_id"] = "0\n";
    add(folder_of(0), {{"cpu_cores_count", sysconf(_SC_NPROCESSORS_ONLN)},
                       {"simd_count", 0},
                       {"cpu_core_id_base", 0},
                       {"max_engine_clk_ccompute", 2000}});
    add_parts(0, "mem_banks", {{{"heap_type", 0}, {"size_in_bytes", host_memory()}, {"width", 64}}});
    add_parts(0, "caches", {});
    add_parts(0, "p2p_links", {});
    // ROCr takes a link from the CPU to mean that it can write into that GPU's memory.
    std::vector<Properties> links;
    for (size_t index = 0; index < machine().gpus.size(); ++index) {
      if (machine().gpus[index].large_bar) links.push_back(link(0, index + 1));
    }
    add_parts(0, "io_links", links);
  }

  void add_gpu(size_t index) {
    constexpr uint64_t kWideDoorbells = 2 << 12;
    constexpr uint64_t kHasSvm = 1 << 27;
    constexpr uint64_t kReportsQueueErrors = 1 << 29;
    // ROCr has a table of real device ids, which it trusts over gfx_target_version.
    constexpr uint64_t kUnlistedDevice = 0x7ff0;
    constexpr uint64_t kGpuDataCache = 9;
    const GpuModel& gpu = machine().gpus[index];
    const size_t node = index + 1;
    const bool rdna = gpu.target >= 100000;
    const uint64_t compute_units = 8;
    const uint64_t simds_per_unit = rdna ? 2 : 4;
    const uint64_t first_simd = 0x80000000 + node * 0x1000;
    files[folder_of(node) + "/gpu_id"] = std::to_string(id_of_gpu(index)) + "\n";
    add(folder_of(node), {{"cpu_cores_count", 0},
                          {"vendor_id", 0x1002},
                          {"device_id", kUnlistedDevice},
                          {"gfx_target_version", gpu.target},
                          {"unique_id", node},
                          {"domain", 0},
                          {"location_id", (node + 1) << 8},
                          {"drm_render_minor", render_minor_of_gpu(index)},
                          {"capability", kWideDoorbells | kReportsQueueErrors | (machine().svm ? kHasSvm : 0)},
                          {"fw_version", 200},
                          {"sdma_fw_version", 100},
                          {"num_xcc", 1},
                          {"array_count", 2},
                          {"simd_arrays_per_engine", 2},
                          {"cu_per_simd_array", compute_units / 2},
                          {"simd_per_cu", simds_per_unit},
                          {"simd_count", compute_units * simds_per_unit},
                          {"simd_id_base", first_simd},
                          {"wave_front_size", rdna ? 32 : 64},
                          {"max_waves_per_simd", rdna ? 16 : 8},
                          {"max_slots_scratch_cu", 32},
                          {"lds_size_in_kb", 64},
                          {"num_gws", 64},
                          {"num_cp_queues", 8},
                          {"num_sdma_engines", gpu.apu ? 1 : 2},
                          {"num_sdma_queues_per_engine", 8},
                          {"max_engine_clk_fcompute", 1500}});
    add_parts(
        node, "mem_banks",
        {{{"heap_type", gpu.large_bar ? 1 : 2}, {"size_in_bytes", gpu.memory}, {"width", 256}, {"mem_clk_max", 900}}});
    const auto cache = [&](uint64_t level, uint64_t kibibytes) -> Properties {
      return {{"processor_id_low", first_simd},
              {"type", kGpuDataCache},
              {"level", level},
              {"size", kibibytes},
              {"cache_line_size", 128}};
    };
    add_parts(node, "caches", {cache(1, 16), cache(2, 4096)});
    add_parts(node, "io_links", {link(node, 0)});
    std::vector<Properties> peers;
    for (size_t other = 1; other <= machine().gpus.size(); ++other) {
      if (other != node) peers.push_back(link(node, other));
    }
    add_parts(node, "p2p_links", peers);
  }
};

}  // namespace

std::optional<std::string> topology_file(std::string_view path) {
  if (!path.starts_with("/sys/")) return std::nullopt;
  static const Topology& topology = *new Topology;
  // In the real /sys, this is a link.
  constexpr std::string_view kClass = "/sys/class/kfd/";
  const std::string target = path.starts_with(kClass)
                                 ? "/sys/devices/virtual/kfd/" + std::string(path.substr(kClass.size()))
                                 : std::string(path);
  const auto found = topology.files.find(target);
  return found != topology.files.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace simgpu
