#include "tools/render/folding.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tracer/base/text.h"
#include "tracer/report/finding_text.h"

namespace hipsentry {
namespace {

/// Addresses and times differ between ranks, and lines do not.
std::string place_of(const Finding& finding, const Dictionary& dictionary) {
  std::string place = fmt::format("{} {} {} {}", name_of(finding.kind), name_of(finding.severity()),
                                  name_of(finding.blame), finding.site.api.text());
  if (finding.kind == Kind::kKnownBug || finding.kind == Kind::kWrongTarget) place += finding.message;
  if (finding.kind == Kind::kGpuFault) place += finding.evidence;
  for (const StackId stack : {finding.use, finding.free, finding.alloc})
    place += stack_text(dictionary, stack, 0, {.full_stacks = true});
  return place;
}

std::string ending_of(const ProcessReport& process) {
  std::string ending = fmt::format("{} {} {} {} {}", process.header().program, process.ending(), process.ended_first,
                                   process.suppressed, fmt::join(process.model().summary.notices, " "));
  for (const OpenCall& call : process.open_calls())
    ending += stack_text(process.dictionary(), call.site.stack, 0, {.full_stacks = true});
  if (const Crash* crash = process.crash())
    ending += stack_text(process.dictionary(), crash->site.stack, 0, {.full_stacks = true});
  return ending;
}

}  // namespace

const Finding* confirmed_by(const Finding& fault, const ProcessReport& process) {
  if (fault.kind != Kind::kGpuFault || fault.blame != Verdict::kApplication || !fault.address) return nullptr;
  const Range page{fault.address->page(), kPageSize};
  for (const Finding& earlier : process.findings) {
    if (earlier.kind == Kind::kGpuFault || earlier.severity() != Severity::kError || earlier.site.seq > fault.site.seq)
      continue;
    if (earlier.address && (page.contains(*earlier.address) ||
                            (earlier.block && fault.block && earlier.block->address == fault.block->address)))
      return &earlier;
  }
  return nullptr;
}

std::vector<FoldedFinding> fold_findings(const Report& report) {
  std::vector<FoldedFinding> entries;
  std::map<std::string, size_t> by_place;
  report.each_finding([&](const ProcessReport& process, const Finding& finding) {
    if (const Finding* cause = confirmed_by(finding, process)) {
      for (FoldedFinding& entry : entries) {
        if (entry.finding == cause) entry.confirmations.push_back(&finding);
      }
      return;
    }
    const auto [first, is_new] = by_place.try_emplace(place_of(finding, process.dictionary()), entries.size());
    if (is_new || entries[first->second].process == &process) {
      entries.push_back({&process, &finding});
    } else if (auto& others = entries[first->second].also_in; others.empty() || others.back() != &process) {
      others.push_back(&process);
    }
  });
  return entries;
}

std::vector<std::vector<const ProcessReport*>> fold_processes(const Report& report) {
  std::vector<std::vector<const ProcessReport*>> groups;
  std::map<std::string, size_t> by_ending;
  for (const ProcessReport& process : report.processes) {
    const size_t index = by_ending.try_emplace(ending_of(process), groups.size()).first->second;
    groups.resize(std::max(groups.size(), index + 1));
    groups[index].push_back(&process);
  }
  return groups;
}

std::string ranks_text(std::vector<int32_t> ranks) {
  std::sort(ranks.begin(), ranks.end());
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
  std::vector<std::string> runs;
  for (size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    runs.push_back(last == first ? fmt::to_string(ranks[first]) : fmt::format("{}-{}", ranks[first], ranks[last]));
  }
  return fmt::format("{} {}", ranks.size() == 1 ? "rank" : "ranks", fmt::join(runs, ", "));
}

std::string names_text(const std::vector<const ProcessReport*>& processes) {
  constexpr size_t kMostNames = 8;
  std::vector<int32_t> ranks;
  std::vector<std::string> names;
  for (const ProcessReport* process : processes) {
    const Header& header = process->header();
    header.rank&& header.restart == 0 ? ranks.push_back(*header.rank) : names.push_back(process->name());
  }
  if (!ranks.empty()) names.insert(names.begin(), ranks_text(ranks));
  const size_t more = names.size() - std::min(names.size(), kMostNames);
  names.resize(names.size() - more);
  return fmt::format("{}{}", fmt::join(names, "; "), more > 0 ? fmt::format("; and {} more", more) : "");
}

}  // namespace hipsentry
