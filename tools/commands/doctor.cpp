// What this machine's GPU set-up is, and what to change.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <glob.h>
#include <unistd.h>

#include <set>
#include <sstream>

#include "tools/commands/commands.h"
#include "tools/json.h"
#include "tracer/system/gpu_topology.h"
#include "tracer/system/host_memory.h"
#include "tracer/system/settings.h"
#include "tracer/system/small_files.h"
#include "tracer/text.h"

namespace hipsentry {
namespace {

class Checkup {
 public:
  explicit Checkup(std::string root) : root_(std::move(root)), ram_(read_host_ram(root_)) {
    const std::string release = read_small_file(root_ + "/proc/sys/kernel/osrelease");
    fact("kernel", release.substr(0, release.find('\n')));
    fact("memory", fmt::format("{}, of which {} is available", size_text(ram_.total), size_text(ram_.available)),
         {{"total", ram_.total}, {"available", ram_.available}});
    check_driver();
    check_ttm();
    json["gpus"] = Json::array();
    for (const GpuNode& node : read_gpu_nodes(root_)) check_gpu(node);
    if (json["gpus"].empty()) line("gpu", "none that the amdgpu driver lists");
    check_runtimes();
    const std::vector<std::string> variables = gpu_settings(environ);
    fact("variables", variables.empty() ? "none set" : fmt::format("{}", fmt::join(variables, " ")), variables);
    json["advice"] = advice_;
    for (const std::string& advice : advice_) text += "\n- " + printable(advice);
    text += advice_.empty() ? "\nNothing needs changing.\n" : "\n";
  }

  std::string text;
  Json json;

 private:
  void line(std::string_view label, std::string_view value) {
    text += fmt::format("{:<10} {}\n", label, printable(value));
  }

  void fact(const char* label, const std::string& value, const Json& data = nullptr) {
    line(label, value);
    json[label] = data.is_null() ? Json(value) : data;
  }

  std::optional<uint64_t> number_in(const std::string& path) const {
    return leading_number(read_small_file(root_ + path));
  }

  void check_driver() {
    const std::string device = root_ + "/dev/kfd";
    const bool present = access(device.c_str(), F_OK) == 0;
    const bool usable = access(device.c_str(), R_OK | W_OK) == 0;
    fact("kfd", usable ? "usable" : present ? "no permission" : "missing");
    if (!present)
      advice_.emplace_back(
          "/dev/kfd is missing: load the amdgpu driver or, in a container, pass in /dev/kfd and /dev/dri. Reports and "
          "replays need no GPU.");
    if (present && !usable) advice_.emplace_back("To use /dev/kfd, join the render and video groups and log in again.");
  }

  void check_ttm() {
    for (const char* module : {"amdttm", "ttm"}) {
      const auto pages = number_in(fmt::format("/sys/module/{}/parameters/pages_limit", module));
      if (!pages || ttm_limit_) continue;
      ttm_limit_ = *pages * kPageSize;
      ttm_module_ = module;
    }
    line("ttm limit", ttm_limit_ ? size_text(*ttm_limit_) : "not found");
    json["ttm_limit"] = or_null(ttm_limit_);
  }

  void check_gpu(const GpuNode& node) {
    const std::string device = fmt::format("/sys/class/drm/renderD{}/device/mem_info_", node.render_minor);
    const uint64_t vram = number_in(device + "vram_total").value_or(0);
    const uint64_t gtt = number_in(device + "gtt_total").value_or(0);
    const bool one_pool = has_one_memory_pool(node.architecture());
    // Whether the kernel serves hipMalloc from GTT cannot be told from its version, but shows in the pool's size.
    const std::string bank =
        read_small_file(fmt::format("{}/sys/class/kfd/kfd/topology/nodes/{}/mem_banks/0/properties", root_, node.node));
    const uint64_t reach = keyed_number(bank, "size_in_bytes").value_or(vram);
    const bool helps = node.is_apu() && !one_pool && ram_.spare() > (reach > vram ? reach : 0);
    line("gpu",
         fmt::format("node {}: {}, {}, {} {}, GTT {}; hipMalloc reaches {}; a redirect would {}help", node.node,
                     node.architecture(), node.is_apu() ? "APU" : "discrete", node.is_apu() ? "carve-out" : "VRAM",
                     size_text(vram), size_text(gtt), size_text(reach), helps ? "" : "not "));
    json["gpus"].push_back({{"node", node.node},
                            {"architecture", node.architecture()},
                            {"apu", node.is_apu()},
                            {"vram", vram},
                            {"gtt", gtt},
                            {"redirect_helps", helps}});
    if (helps)
      advice_.push_back(
          fmt::format("If a program needs more than {} on node {}, start it with 'hipsentry run --': it can then take "
                      "up to {} of system RAM.",
                      size_text(reach), node.node, size_text(ram_.spare())));
    if (helps && reach <= vram)
      advice_.emplace_back(
          "From Linux 6.10, the kernel itself serves a small carve-out from GTT, with no need for a redirect.");
    if (node.is_apu() && !one_pool && ttm_limit_ && (*ttm_limit_ < gtt || (helps && reach > vram))) {
      advice_.push_back(fmt::format(
          "GTT is capped by the TTM limit, whatever amdgpu.gttsize says. To raise it, boot with {}.pages_limit={}.",
          ttm_module_, std::max(gtt, ram_.total / 4 * 3) / kPageSize));
    }
  }

  std::vector<std::string> runtime_folders() const {
    std::vector<std::string> folders = {"/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/opt/rocm*/lib"};
    std::vector<std::string> prefixes = {"/usr", "/usr/local"};
    const char* path = std::getenv("PATH");
    std::istringstream entries(path != nullptr ? path : "");
    for (std::string entry; std::getline(entries, entry, ':');)
      prefixes.push_back(std::filesystem::path(entry).parent_path());
    if (const char* home = std::getenv("HOME")) prefixes.push_back(std::string(home) + "/.local");
    for (const std::string& prefix : prefixes) {
      for (const char* below :
           {"/lib", "/lib/python3*/*-packages/torch/lib", "/lib/python3*/*-packages/_rocm_sdk_core/lib"})
        folders.push_back(prefix + below);
    }
    return folders;
  }

  void check_runtimes() {
    std::set<std::string> found;
    for (const std::string& folder : runtime_folders()) {
      glob_t matches{};
      glob((root_ + folder + "/libamdhip64.so*").c_str(), 0, nullptr, &matches);
      std::error_code dangling;
      for (const char* match : std::span(matches.gl_pathv, matches.gl_pathc))
        found.insert(std::filesystem::canonical(match, dangling));
      globfree(&matches);
    }
    found.erase("");
    for (const std::string& runtime : found)
      line("hip", runtime + (runtime.find("-packages/") != std::string::npos ? " (bundled with PyTorch)" : ""));
    if (found.empty()) line("hip", "no runtime found");
    json["runtimes"] = found;
    if (found.size() > 1)
      advice_.emplace_back(
          "More than one HIP runtime is installed. Build plug-ins and extensions against the framework's own, or both "
          "may load.");
  }

  std::string root_;
  HostRam ram_;
  std::optional<uint64_t> ttm_limit_;
  std::string ttm_module_;
  std::vector<std::string> advice_;
};

}  // namespace

int doctor_command(const DoctorArguments& arguments) {
  const Checkup checkup(arguments.system_root);
  fmt::print("{}", arguments.json ? json_text(checkup.json, 2) : checkup.text);
  return kExitClean;
}

}  // namespace hipsentry
