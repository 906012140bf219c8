#include "tools/diagnosis/targets.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tools/import/log_text.h"
#include "tracer/base/text.h"

namespace hipsentry {
namespace {

/// "gfx10" for gfx1030. Code for one generation cannot be decoded by another.
std::string_view generation_of(std::string_view target) {
  return target.substr(0, std::max<size_t>(target.size(), 2) - 2);
}

/// Within one of these, an override is common practice. Each gfx9 is its own, apart from the plainest.
std::string_view family_of(std::string_view target) {
  if (target == "gfx900" || target == "gfx902" || target == "gfx909" || target == "gfx90c") return "gfx900";
  return generation_of(target) == "gfx9"    ? target
         : generation_of(target) == "gfx10" ? target.substr(0, 6)
                                            : generation_of(target);
}

/// `code` is such as "gfx90a:xnack-" or "gfx10-3-generic".
bool runs_on(std::string_view code, std::string_view target) {
  if (!code.starts_with("gfx")) return true;  // SPIR-V, or a bundle that could not be read.
  std::string name(code.substr(0, code.find(':')));
  if (!name.ends_with("-generic")) return name == target;
  name.resize(name.rfind('-'));
  std::erase(name, '-');
  return target.starts_with(name);
}

std::optional<Mismatch> check_override(const Setup& setup) {
  const std::vector<std::string> gpus = setup.values_of("gfx");
  const std::vector<std::string> shown = setup.values_of("runs_as");
  const bool is_set = !setup.override_target().empty();
  const std::string target = is_set || shown.size() != 1 ? setup.override_target() : shown.front();
  const auto shares = [&](auto part_of) {
    return std::any_of(gpus.begin(), gpus.end(),
                       [&](const std::string& gpu) { return part_of(gpu) == part_of(target); });
  };
  if (target.empty() || gpus.empty() || shares(family_of)) return std::nullopt;
  const std::vector<std::string> products = setup.values_of("product");
  return Mismatch{"override",
                  fmt::format("{} makes the runtime use code for {}, but the GPU is {}{}",
                              is_set ? "HSA_OVERRIDE_GFX_VERSION=" + setup.values_of("HSA_OVERRIDE_GFX_VERSION").back()
                                     : "an override",
                              target, fmt::join(gpus, ", "), products.empty() ? "" : " (" + products.front() + ")"),
                  fmt::format("unset HSA_OVERRIDE_GFX_VERSION, and use a build for {}", fmt::join(gpus, ", ")),
                  !shares(generation_of)};
}

std::vector<std::string> targets_run_as(const Setup& setup) {
  const std::string target = setup.override_target();
  return target.empty() ? setup.values_of("gfx") : std::vector{target};
}

std::string cure_for_code(const Setup& setup, const std::string& target) {
  if (!setup.override_target().empty()) return "unset HSA_OVERRIDE_GFX_VERSION, or use a build for " + target;
  return fmt::format(
      "use a build for {0}, as from --offload-arch={0}; if that GPU is not the one that is meant, hide it with "
      "ROCR_VISIBLE_DEVICES",
      target);
}

/// `library` is such as "libfoo.so: gfx1030 gfx1100".
std::optional<Mismatch> check_code(const Setup& setup, std::string_view library, const std::string& target) {
  const size_t colon = library.rfind(": ");
  if (colon == std::string_view::npos) return std::nullopt;
  for (auto rest = after(library.substr(colon), " "); rest; rest = after(*rest, " ")) {
    if (runs_on(first_word(*rest), target)) return std::nullopt;
  }
  return Mismatch{
      "code",
      fmt::format("{} has code for {} only, and the GPU {} {}", library.substr(0, colon), library.substr(colon + 2),
                  setup.override_target().empty() ? "is" : "is made to run as", target),
      cure_for_code(setup, target)};
}

bool says_any(const Finding& finding, std::span<const std::string_view> parts) {
  return finding.kind == Kind::kApiError && contains_any(finding.message, parts);
}

/// For a failed call, where no library is known to lack the code.
std::optional<Mismatch> mismatch_behind(const Finding& failure, const Setup& setup) {
  const std::vector<std::string> code = setup.values_of("code");
  const auto is_unread = [](const std::string& library) { return library.ends_with(": unknown"); };
  // A launch of something that is no kernel gets this error too.
  if (says_any(failure, names("hipErrorInvalid")) && !code.empty() && std::none_of(code.begin(), code.end(), is_unread))
    return std::nullopt;
  const std::vector<std::string> targets = targets_run_as(setup);
  const std::string target = targets.empty() ? "this GPU" : fmt::format("{}", fmt::join(targets, " or "));
  return Mismatch{
      "code", fmt::format("the program has no code for {}: {}", target, failure.message),
      targets.size() == 1 ? cure_for_code(setup, target) : "use a build for the target that hipsentry doctor shows"};
}

}  // namespace

std::vector<Mismatch> find_mismatches(const Setup& setup) {
  std::vector<Mismatch> all;
  if (const auto mismatch = check_override(setup)) all.push_back(*mismatch);
  for (const std::string& library : setup.values_of("code")) {
    for (const std::string& target : targets_run_as(setup)) {
      if (const auto mismatch = check_code(setup, library, target)) all.push_back(*mismatch);
    }
  }
  return all;
}

void diagnose_target(Setup& setup, std::vector<Finding>& findings, bool ended_before_any_kernel) {
  constexpr auto kNoCode = names("invalid device function", "hipErrorInvalidDeviceFunction", "hipErrorNoBinaryForGpu",
                                 "no kernel image", "hipErrorInvalidImage", "hipErrorInvalidKernelFile",
                                 "hipErrorSharedObjectInitFailed", "No compatible code objects", "TensileLibrary");
  const auto lacks_code =
      std::find_if(findings.begin(), findings.end(), [&](const Finding& one) { return says_any(one, kNoCode); });
  const bool has_stopped = std::any_of(findings.begin(), findings.end(), [](const Finding& one) {
    return one.kind == Kind::kGpuFault || one.kind == Kind::kHang;
  });
  // A library without the code does no harm until it is used.
  const auto is_cause = [&](const Mismatch& one) {
    const bool is_override = std::string_view(one.of) == "override";
    return one.is_certain || lacks_code != findings.end() || (is_override ? has_stopped : ended_before_any_kernel);
  };
  const std::vector<Mismatch> all = find_mismatches(setup);
  const auto cause = std::find_if(all.begin(), all.end(), is_cause);
  const std::optional<Mismatch> mismatch = cause != all.end()             ? *cause
                                           : lacks_code != findings.end() ? mismatch_behind(*lacks_code, setup)
                                                                          : std::nullopt;
  setup.add("mismatch", mismatch ? mismatch->of : "none");
  if (!mismatch) return;
  Finding finding{.kind = Kind::kWrongTarget,
                  .message = mismatch->message,
                  .blame = Verdict::kRuntime,
                  .evidence = "the installation or its settings do not fit the GPU"};
  if (lacks_code != findings.end()) std::tie(finding.site, finding.use) = std::tie(lacks_code->site, lacks_code->use);
  finding.relate("cure", mismatch->cure);
  findings.insert(findings.begin(), std::move(finding));
}

}  // namespace hipsentry
