#include "tools/diagnosis/matching.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <fnmatch.h>

#include <cstring>

#include "tracer/base/text.h"

namespace hipsentry {
namespace {

constexpr auto kSymptoms = names("says", "fails", "calls", "mismatch");
constexpr auto kVersions = names("gfx", "apu", "product", "gpus", "rocm", "kernel");

bool fits(const Condition& condition, const std::string& value) {
  if (condition.patterns.empty()) {
    return (condition.from.empty() || strverscmp(value.c_str(), condition.from.c_str()) >= 0) &&
           (condition.before.empty() || strverscmp(value.c_str(), condition.before.c_str()) < 0);
  }
  return std::any_of(condition.patterns.begin(), condition.patterns.end(), [&](const std::string& pattern) {
    return condition.fact == "says" ? pattern == value : fnmatch(pattern.c_str(), value.c_str(), 0) == 0;
  });
}

std::string text_of(const Condition& condition) {
  if (!condition.patterns.empty()) {
    std::vector<std::string> patterns = condition.patterns;
    std::replace(patterns.begin(), patterns.end(), std::string(), std::string("unset"));
    std::replace(patterns.begin(), patterns.end(), std::string("?*"), std::string("set"));
    return fmt::format(condition.fact == "says" ? fmt::runtime("{} \"{}\"") : fmt::runtime("{} {}"), condition.fact,
                       fmt::join(patterns, condition.fact == "says" ? "\" or \"" : " or "));
  }
  return condition.fact + (condition.from.empty() ? "" : " from " + condition.from) +
         (condition.before.empty() ? "" : " before " + condition.before);
}

/// The value that makes the condition hold.
std::optional<std::string> witness_of(const Condition& condition, const Setup& setup) {
  for (const std::string& value : setup.values_of(condition.fact)) {
    if (fits(condition, value)) return value;
  }
  return std::nullopt;
}

/// A text is enough for a match. Without one, every other condition must have been checked.
std::optional<Match> match_sign(const KnownBug& bug, const Sign& sign, const Setup& setup, bool is_run) {
  // A sign that rests on a text says nothing about a machine, unless it is about one kind of GPU.
  const auto has = [&](std::string_view fact) {
    return std::any_of(sign.conditions.begin(), sign.conditions.end(),
                       [&](const Condition& one) { return one.fact == fact; });
  };
  if (!is_run && has("says") && !has("gfx")) return std::nullopt;
  Match match{.bug = bug, .is_decisive = sign.is_decisive && is_run};
  bool has_text = false;
  bool is_complete = true;
  for (const Condition& condition : sign.conditions) {
    const bool is_symptom = is_one_of(condition.fact, kSymptoms);
    if (const std::optional<std::string> value = witness_of(condition, setup)) {
      match.held.push_back(text_of({condition.fact, {*value}}));
      has_text |= condition.fact == "says";
      match.has_symptom |= is_symptom;
      match.is_configuration |= !is_symptom && !is_one_of(condition.fact, kVersions);
    } else if ((is_symptom && is_run) || !setup.values_of(condition.fact).empty()) {
      return std::nullopt;
    } else {
      match.unchecked.push_back(text_of(condition));
      is_complete &= is_symptom;
      match.is_decisive &= condition.fact != "gfx";
    }
  }
  if (!bug.also.empty()) match.unchecked.push_back(bug.also);
  return !match.held.empty() && (has_text || is_complete) ? std::optional(match) : std::nullopt;
}

std::vector<Match> match_all(const std::vector<KnownBug>& bugs, const Setup& setup, bool is_run) {
  const auto strength = [](const Match& one) {
    return std::tuple(one.is_decisive, one.has_symptom, one.is_configuration, one.held.size());
  };
  std::vector<Match> matches;
  for (const KnownBug& bug : bugs) {
    if (std::any_of(bug.unless.begin(), bug.unless.end(), [&](const Condition& one) { return witness_of(one, setup); }))
      continue;
    std::optional<Match> best;
    for (const Sign& sign : bug.signs) {
      std::optional<Match> match = match_sign(bug, sign, setup, is_run);
      if (match && (!best || strength(*match) > strength(*best))) best = std::move(match);
    }
    if (best) matches.push_back(std::move(*best));
  }
  std::stable_sort(matches.begin(), matches.end(),
                   [](const Match& a, const Match& b) { return a.is_decisive && !b.is_decisive; });
  return matches;
}

}  // namespace

std::vector<Match> match_run(const std::vector<KnownBug>& bugs, Setup setup, const std::vector<Finding>& findings,
                             bool ended_well) {
  const std::vector<std::string> signatures = signatures_of(bugs);
  for (const Finding& finding : findings) {
    setup.add("fails", std::string(name_of(finding.kind)));
    std::string text = fmt::format("{}: {}\n{}", finding.site.api.text(), finding.message, finding.evidence);
    for (const Related& fact : finding.related) text.append("\n").append(fact.text);
    for (const std::string& signature : signatures) {
      if (text.find(signature) != std::string::npos) setup.add("says", signature);
    }
  }
  std::vector<Match> matches = match_all(bugs, setup, true);
  std::erase_if(matches, [&](const Match& match) { return ended_well && !match.has_symptom; });
  return matches;
}

std::vector<Match> match_machine(const std::vector<KnownBug>& bugs, const Setup& setup) {
  return match_all(bugs, setup, false);
}

Finding finding_of(const Match& match) {
  Finding finding{.kind = Kind::kKnownBug,
                  .message = match.bug.what,
                  .blame = match.is_decisive ? Verdict::kRuntime : Verdict::kUnknown};
  finding.relate("id", match.bug.id);
  finding.relate("held", fmt::format("{}", fmt::join(match.held, "; ")));
  if (!match.unchecked.empty()) finding.relate("not-checked", fmt::format("{}", fmt::join(match.unchecked, "; ")));
  finding.relate("cure", match.bug.cure);
  finding.relate("link", match.bug.link);
  return finding;
}

}  // namespace hipsentry
