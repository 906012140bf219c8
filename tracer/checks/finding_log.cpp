#include "tracer/checks/finding_log.h"

#include <algorithm>

#include "tracer/checks/problems.h"

namespace hipsentry {

Finding* FindingLog::raise(Kind kind, uint64_t key, const Site& site, bool unsure) {
  // Past this many call sites, the rest of a kind share one finding. That bounds memory and output.
  constexpr size_t kMostSites = 100;
  const uint64_t flip = unsure ? Finding::kUnsureBit : 0;
  key ^= flip;
  if (!index_.contains({kind, key}) && per_kind_[{kind, unsure}] >= kMostSites) key = Finding::kAllOtherSites ^ flip;

  if (const auto known = index_.find({kind, key}); known != index_.end()) {
    const size_t index = known->second;
    if (std::none_of(raised_.begin(), raised_.end(), [&](const Raised& one) { return one.index == index; })) {
      ++findings_[index].count;
      raised_.push_back({index, false});
    }
    return nullptr;
  }
  raised_.push_back({findings_.size(), true});
  restore({.kind = kind, .key = key, .site = site, .use = site.stack, .unsure = unsure});
  return &findings_.back();
}

void FindingLog::describe(Finding& finding, Problem&& problem) const {
  finding.problem = std::make_shared<Problem>(std::move(problem));
  wording_(finding, dictionary_);
}

bool FindingLog::has_raised(Kind kind, Severity at_least) const {
  return std::any_of(raised_.begin(), raised_.end(), [&](const Raised& one) {
    return findings_[one.index].kind == kind && findings_[one.index].severity() <= at_least;
  });
}

void FindingLog::clear() {
  findings_.clear();
  index_.clear();
  per_kind_.clear();
  raised_.clear();
}

Finding* FindingLog::find(Kind kind, uint64_t key) {
  const auto known = index_.find({kind, key});
  return known != index_.end() ? &findings_[known->second] : nullptr;
}

void FindingLog::restore(Finding finding) {
  const auto [entry, fresh] = index_.try_emplace({finding.kind, finding.key}, findings_.size());
  if (!fresh) return;
  ++per_kind_[{finding.kind, finding.unsure}];
  findings_.push_back(std::move(finding));
}

}  // namespace hipsentry
