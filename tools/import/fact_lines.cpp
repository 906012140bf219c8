#include "tools/import/fact_lines.h"

#include <fmt/format.h>

#include "tools/import/log_text.h"
#include "tracer/base/text.h"
#include "tracer/system/settings.h"
#include "tracer/system/small_files.h"

namespace hipsentry {
namespace {

/// The target as the runtime has it, which is after any override.
std::optional<std::string> target_in(std::string_view line) {
  if (const auto numbers = after(line, "Gfx Major/Minor/Stepping:")) {
    const std::string_view rest = after(*numbers, "/").value_or("");
    if (const auto stepping = decimal_after(rest, "/"))
      return fmt::format("gfx{}{:x}{:x}", leading_number(*numbers).value_or(0), leading_number(rest).value_or(0),
                         *stepping);
  }
  constexpr auto kCues = names("Device ", "Name:", "gcnArchName", "AMD arch:", "GPU arch",
                               "for device:", "objects found for:", "compute=", "gpu_type=");
  for (const std::string_view cue : kCues) {
    const std::string_view digits = after(after(line, cue).value_or(""), "gfx").value_or("");
    const size_t length = std::min(digits.find_first_not_of("0123456789abcdef"), digits.size());
    if (length == 3 || length == 4) return "gfx" + std::string(digits.substr(0, length));
  }
  return std::nullopt;
}

std::optional<std::string> product_in(std::string_view line) {
  for (const std::string_view cue : names("Marketing Name:", "Card Series:", "Device ", "Device:")) {
    const std::string_view rest = after(line, cue).value_or("");
    const size_t start = std::min(rest.find("Radeon"), rest.find("Instinct"));
    if (start != std::string_view::npos) return quote(rest.substr(start, rest.find_first_of(",:", start) - start));
  }
  return std::nullopt;
}

/// "7.1", also from "(7, 1)".
std::optional<std::string> rocm_version_in(std::string_view line) {
  for (const std::string_view cue : names("+rocm", "ROCm version:", "ROCm Version:", "HIP Version:", "HIP version:",
                                          "HIP runtime version:", "/opt/rocm-")) {
    std::string_view rest = after(line, cue).value_or("");
    if (rest.starts_with('(')) rest.remove_prefix(1);
    const size_t end = rest.find_first_not_of("0123456789");
    if (end == 0 || end == std::string_view::npos || (rest[end] != '.' && rest[end] != ',')) continue;
    if (const auto minor = decimal_after(rest, rest.substr(end, 1)))
      return fmt::format("{}.{}", rest.substr(0, end), *minor);
  }
  return std::nullopt;
}

/// From the kernel's first line, or from `uname -a`.
std::optional<std::string> kernel_in(std::string_view line) {
  const std::string_view release = first_word(after(after(line, "Linux ").value_or(""), " ").value_or(""));
  const bool is_release =
      line.starts_with("Linux ") && leading_number(release) && std::count(release.begin(), release.end(), '.') >= 2;
  return is_release ? std::optional(quote(release)) : std::nullopt;
}

/// From `env`, an `export` or a command line. Messages that advise a setting have other words in front of it.
void add_settings_in(std::string_view line, std::vector<Fact>& facts) {
  for (bool may_follow = true; !line.empty(); line = after(line, " ").value_or("")) {
    const std::string_view word = first_word(line);
    const size_t equals = word.find('=');
    if (may_follow && equals != std::string_view::npos && is_gpu_setting(word)) {
      std::string value(word.substr(equals + 1));
      std::erase_if(value, [](char letter) { return letter == '"' || letter == '\''; });
      facts.push_back({quote(word.substr(0, equals)), quote(value)});
    }
    may_follow = (may_follow && equals != std::string_view::npos) || word.ends_with('$') || word.ends_with('#') ||
                 word == "export" || word == "env" || word == "-e" || word == "+";
  }
}

}  // namespace

std::vector<Fact> read_fact_line(std::string_view line) {
  std::vector<Fact> facts;
  const auto add = [&](const char* name, std::optional<std::string> value) {
    if (value) facts.push_back({name, std::move(*value)});
  };
  add("runs_as", target_in(line));
  add("product", product_in(line));
  add("rocm", rocm_version_in(line));
  add("kernel", kernel_in(line));
  if (const auto version = after(line, "MES feature version") ? hex_after(line, "firmware version:") : std::nullopt)
    add("mes", hex(*version));
  if (contains_any(line, names("PCIE atomic ops is not supported", "Pcie atomics not enabled"))) add("atomics", "no");
  if (const auto type = after(line, "iommu: Default domain type:"))
    add("iommu", type->starts_with("Passthrough") ? "passthrough" : "translated");
  if (after(line, "=")) add_settings_in(line, facts);
  return facts;
}

}  // namespace hipsentry
