#include "tracer/system/gpu_topology.h"

#include <fmt/format.h>

#include <algorithm>

#include "tracer/base/fields.h"
#include "tracer/base/text.h"
#include "tracer/system/small_files.h"

namespace hipsentry {

std::string GpuNode::architecture() const {
  return fmt::format("gfx{}{:x}{:x}", target / 10000, target / 100 % 100, target % 100);
}

bool GpuNode::is_apu() const {
  constexpr auto kApuOnly =
      names("gfx700", "gfx703", "gfx705", "gfx801", "gfx810", "gfx902", "gfx909", "gfx90c", "gfx1013", "gfx1033",
            "gfx1035", "gfx1036", "gfx1037", "gfx1103", "gfx1150", "gfx1151", "gfx1152", "gfx1153");
  return has_cpu_cores || is_one_of(architecture(), kApuOnly);
}

std::vector<GpuNode> read_gpu_nodes(const std::string& root) {
  // A container may be denied some nodes, so a gap does not end the list.
  constexpr uint32_t kMostNodes = 128;
  std::vector<GpuNode> nodes;
  for (uint32_t node = 0; node < kMostNodes; ++node) {
    const std::string text =
        read_small_file(fmt::format("{}/sys/class/kfd/kfd/topology/nodes/{}/properties", root, node));
    const auto property = [&](std::string_view key) { return keyed_number(text, key).value_or(0); };
    if (property("simd_count") == 0) continue;
    nodes.push_back({node, property("gfx_target_version"), property("location_id"), property("domain"),
                     property("drm_render_minor"), property("cpu_cores_count") > 0});
  }
  return nodes;
}

bool has_one_memory_pool(std::string_view architecture) {
  return architecture.starts_with("gfx94") || architecture.starts_with("gfx95");
}

}  // namespace hipsentry
