#include "tools/diagnosis/setup.h"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <utility>

#include "tools/import/log_text.h"
#include "tracer/base/text.h"
#include "tracer/system/small_files.h"

namespace hipsentry {
namespace {

/// A product's name is all that an override leaves true in a log.
std::string target_of_product(std::string_view product) {
  constexpr auto kProducts = std::to_array<std::pair<std::string_view, const char*>>(
      {{"MI100", "gfx908"},    {"MI2", "gfx90a"},    {"MI30", "gfx942"},      {"MI32", "gfx942"},
       {"MI35", "gfx950"},     {"MI50", "gfx906"},   {"MI60", "gfx906"},      {"Radeon VII", "gfx906"},
       {"RX 5700", "gfx1010"}, {"RX 69", "gfx1030"}, {"RX 6800 ", "gfx1030"}, {"W6800", "gfx1030"},
       {"RX 67", "gfx1031"},   {"RX 66", "gfx1032"}, {"680M", "gfx1035"},     {"RX 79", "gfx1100"},
       {"W79", "gfx1100"},     {"W78", "gfx1100"},   {"RX 78", "gfx1101"},    {"RX 7700 XT", "gfx1101"},
       {"RX 76", "gfx1102"},   {"780M", "gfx1103"},  {"760M", "gfx1103"},     {"890M", "gfx1150"},
       {"880M", "gfx1150"},    {"8060S", "gfx1151"}, {"8050S", "gfx1151"},    {"RX 906", "gfx1200"},
       {"RX 907", "gfx1201"},  {"R9700", "gfx1201"}});
  const std::string padded = std::string(product) + " ";
  for (const auto& [part, target] : kProducts) {
    if (after(padded, part)) return target;
  }
  return "";
}

}  // namespace

bool is_setting(std::string_view name) {
  return !name.empty() && std::isupper(static_cast<unsigned char>(name[0])) != 0;
}

Setup::Setup(const std::vector<Fact>& facts, const std::optional<std::vector<std::string>>& settings)
    : knows_all_settings_(settings.has_value()) {
  for (const Fact& fact : facts) add(fact.name, fact.value);
  for (const std::string& setting : settings.value_or(std::vector<std::string>()))
    add(setting.substr(0, setting.find('=')), std::string(after(setting, "=").value_or("")));
  if (!knows_all_settings_) find_targets_of_log();
}

Setup::Setup(const Header& header, const Summary& summary)
    : Setup(summary.facts, header.logs.empty() ? std::optional(header.environment) : std::nullopt) {
  bool is_first = true;
  for (const Device& device : summary.devices) {
    const std::string& name = device.info.name;
    const size_t target = name.rfind(" (gfx");
    if (!name.empty()) add("product", name.substr(0, target));
    if (target == std::string::npos) continue;
    if (std::exchange(is_first, false)) values_.erase("gfx");
    add("gfx", name.substr(target + 2, name.find_first_of(":)", target) - target - 2));
  }
  for (const std::string& library : summary.runtimes) {
    add("runtime", library);
    if (const std::string version = rocm_version_of(library); !version.empty()) add("rocm", version);
  }
  for (const Name function : summary.functions) add("calls", std::string(function.text()));
  if (header.start > 0) {
    constexpr int64_t kYear3000 = 32'503'680'000;
    add("date",
        fmt::format("{:%Y-%m-%d %H:%M} UTC", fmt::gmtime(std::min<std::time_t>(header.start / 1'000'000, kYear3000))));
  }
}

void Setup::find_targets_of_log() {
  const std::vector<std::string> shown = values_of("runs_as");
  const std::vector<std::string> products = values_of("product");
  // With several GPUs, one that is shown need not be the product that is named.
  const bool is_hidden = !override_target().empty() || (shown.size() <= 1 && products.size() == 1);
  for (const std::string& product : is_hidden ? products : std::vector<std::string>()) {
    if (const std::string target = target_of_product(product); !target.empty()) add("gfx", target);
  }
  if (!values_.contains("gfx") && override_target().empty() && !shown.empty()) values_["gfx"] = shown;
}

void Setup::add(const std::string& name, const std::string& value) {
  std::vector<std::string>& values = values_[name];
  if (std::find(values.begin(), values.end(), value) == values.end()) values.push_back(value);
}

std::vector<std::string> Setup::values_of(const std::string& name) const {
  if (const auto found = values_.find(name); found != values_.end()) return found->second;
  return is_setting(name) && knows_all_settings_ ? std::vector<std::string>{""} : std::vector<std::string>{};
}

std::string Setup::override_target() const {
  const std::vector<std::string> values = values_of("HSA_OVERRIDE_GFX_VERSION");
  const std::string_view version = values.empty() ? std::string_view() : values.back();
  const std::string_view rest = after(version, ".").value_or("");
  const auto major = leading_number(version);
  const auto minor = leading_number(rest);
  const auto stepping = decimal_after(rest, ".");
  return major && minor && stepping ? fmt::format("gfx{}{:x}{:x}", *major, *minor, *stepping) : "";
}

std::vector<std::pair<std::string, std::string>> Setup::description() const {
  const auto with = [&](const char* before, const char* name) {
    const std::vector<std::string> values = values_of(name);
    return values.empty() ? "" : fmt::format("{}{}", before, fmt::join(values, ", "));
  };
  std::vector<std::string> settings;
  for (const auto& [name, values] : values_) {
    if (is_setting(name) && !starts_with_any(name, names("HIPSENTRY_", "SLURM_", "LOCAL_", "TORCHELASTIC_")) &&
        !name.ends_with("RANK"))
      settings.push_back(name + "=" + values.back());
  }
  std::vector<std::pair<std::string, std::string>> rows;
  const auto add_row = [&](const char* label, std::vector<std::string> parts) {
    std::erase(parts, "");
    if (!parts.empty()) rows.emplace_back(label, fmt::format("{}", fmt::join(parts, "; ")));
  };
  add_row("date", {with("", "date")});
  add_row("runtime", {with("ROCm ", "rocm"), with("", "runtime")});
  add_row("driver", {with("amdgpu, ", "driver"), with("MES firmware ", "mes"), with("IOMMU ", "iommu")});
  add_row("kernel", {with("Linux ", "kernel")});
  add_row("GPU", {with("", "product"), with("", "gfx")});
  add_row("settings", {fmt::format("{}", fmt::join(settings, " "))});
  return rows;
}

std::string rocm_version_of(std::string_view library) {
  for (const std::string_view marker : {"libamdhip64.so.", "/rocm-"}) {
    const std::string_view rest = after(library, marker).value_or("");
    const auto major = leading_number(rest);
    const auto minor = decimal_after(rest.substr(0, rest.find('/')), ".");
    if (major && minor) return fmt::format("{}.{}", *major, *minor);
  }
  return "";
}

}  // namespace hipsentry
