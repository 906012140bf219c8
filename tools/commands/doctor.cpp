// What this machine's GPU set-up is, and what to change.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include "tools/commands/commands.h"
#include "tools/diagnosis/installed.h"
#include "tools/diagnosis/matching.h"
#include "tools/diagnosis/targets.h"
#include "tools/json.h"
#include "tools/repro/runtime_library.h"
#include "tools/self_test/planted_bugs.h"
#include "tools/self_test/self_test.h"
#include "tracer/base/text.h"
#include "tracer/system/code_bundle.h"
#include "tracer/system/gpu_topology.h"
#include "tracer/system/host_memory.h"
#include "tracer/system/settings.h"
#include "tracer/system/small_files.h"

namespace hipsentry {
namespace {

class Checkup {
 public:
  explicit Checkup(const DoctorArguments& arguments)
      : root_(arguments.system_root), ram_(read_host_ram(root_)), facts_(read_machine_facts(root_)) {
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
    for (const std::string& program : arguments.programs)
      add_facts(facts_, std::array{code_in_file(program).value_or(Fact{"no_code", program})});
    Setup setup(facts_, variables);
    check_settings(setup);
    check_targets(setup);
    check_known_bugs(setup, read_known_bugs(arguments.known_bugs, advice_));
    json["advice"] = advice_;
    for (const std::string& advice : advice_) text += "\n- " + printable(advice);
    text += advice_.empty() ? "\nNothing needs changing.\n" : "\n";
  }

  std::string text;
  Json json;

 private:
  void line(std::string_view label, std::string_view value) {
    text += fmt::format("{:<13} {}\n", label, printable(value));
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

  void check_runtimes() {
    const std::set<std::string> found = find_runtimes(root_);
    for (const std::string& runtime : found) add_facts(facts_, facts_beside(runtime));
    for (const std::string& runtime : found)
      line("hip", runtime + (runtime.find("-packages/") != std::string::npos ? " (bundled with PyTorch)" : ""));
    if (found.empty()) line("hip", "no runtime found");
    json["runtimes"] = found;
    if (found.size() > 1)
      advice_.emplace_back(
          "More than one HIP runtime is installed. Build plug-ins and extensions against the framework's own, or both "
          "may load.");
  }

  void check_settings(const Setup& setup) {
    constexpr uint64_t kLinuxDefaultMappings = 65530;
    constexpr uint64_t kFewOpenFiles = 1024;
    for (const char* name : {"driver", "mes", "iommu", "atomics", "open_files", "max_map_count"}) {
      if (const auto values = setup.values_of(name); !values.empty())
        fact(name, fmt::format("{}", fmt::join(values, ", ")));
    }
    const auto is_at_most = [&](const char* name, uint64_t limit) {
      const std::vector<std::string> values = setup.values_of(name);
      return !values.empty() && leading_number(values.front()).value_or(UINT64_MAX) <= limit;
    };
    if (is_at_most("open_files", kFewOpenFiles) && !json["gpus"].empty())
      advice_.emplace_back(
          "ulimit -n is low. Blocks that are shared or mapped can each take a descriptor, and then fail as out of "
          "memory: raise it to 65536.");
    if (is_at_most("max_map_count", kLinuxDefaultMappings - 1))
      advice_.emplace_back(
          "vm.max_map_count is below Linux's default. Each GPU block takes a mapping: raise it to 65530 or more.");
  }

  void check_targets(Setup& setup) {
    for (const std::string& code : setup.values_of("code")) line("code", code);
    for (const std::string& program : setup.values_of("no_code")) line("code", program + " has no GPU code of its own");
    json["code"] = setup.values_of("code");
    json["wrong_target"] = Json::array();
    for (const Mismatch& mismatch : find_mismatches(setup)) {
      json["wrong_target"].push_back({{"of", mismatch.of}, {"message", mismatch.message}, {"cure", mismatch.cure}});
      advice_.push_back(fmt::format("wrong-target: {}; {}.", mismatch.message, mismatch.cure));
    }
    setup.add("mismatch", "none");  // Their known bugs would say the same again.
  }

  /// One that only the versions match is listed, and is no reason to change anything.
  void check_known_bugs(const Setup& setup, const std::vector<KnownBug>& bugs) {
    json["known_bugs"] = Json::array();
    for (const Match& match : json["gpus"].empty() ? std::vector<Match>() : match_machine(bugs, setup)) {
      const KnownBug& bug = match.bug;
      json["known_bugs"].push_back({{"id", bug.id},
                                    {"what", bug.what},
                                    {"held", match.held},
                                    {"not_checked", match.unchecked},
                                    {"cure", bug.cure},
                                    {"link", bug.link}});
      if (!match.is_configuration) line("known bug", fmt::format("{} ({})", bug.what, bug.link));
      if (match.is_configuration)
        advice_.push_back(fmt::format("known-bug, since {}: {}; {}. See {}", fmt::join(match.held, " and "), bug.what,
                                      bug.cure, bug.link));
    }
  }

  std::string root_;
  HostRam ram_;
  std::vector<Fact> facts_;
  std::optional<uint64_t> ttm_limit_;
  std::string ttm_module_;
  std::vector<std::string> advice_;
};

}  // namespace

int doctor_command(const DoctorArguments& arguments) {
  if (const std::string name = arguments.planted + arguments.planted_twin; !name.empty()) {
    restart_for_runtime(arguments.runtime);
    run_planted_bug(name, !arguments.planted.empty(), arguments.runtime);
    return kExitClean;
  }
  Checkup checkup(arguments);
  if (!arguments.json) fmt::print("{}", checkup.text);
  int code = kExitClean;
  if (arguments.self_test) {
    const SelfTest test = run_self_test(arguments.runtime, !arguments.no_fault, arguments.json);
    checkup.json["self_test"] = test.json;
    code = test.failed > 0 ? kExitErrorFound : test.passed == 0 ? kExitCouldNot : kExitClean;
  }
  if (arguments.json) fmt::print("{}", json_text(checkup.json, 2));
  return code;
}

}  // namespace hipsentry
