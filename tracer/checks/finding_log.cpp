#include "tracer/checks/finding_log.h"

#include <algorithm>

namespace hipsentry {

Finding* FindingLog::raise(Kind kind, uint64_t key, const Site& site) {
  // Past this many call sites, the rest of a kind share one finding. That bounds memory and output.
  constexpr size_t kMostSites = 100;
  constexpr uint64_t kAllOtherSites = UINT64_MAX;
  if (!index_.contains({kind, key}) && per_kind_[kind] >= kMostSites) key = kAllOtherSites;

  if (const auto known = index_.find({kind, key}); known != index_.end()) {
    const size_t index = known->second;
    if (std::none_of(raised_.begin(), raised_.end(), [&](const Raised& one) { return one.index == index; })) {
      ++findings_[index].count;
      raised_.push_back({index, false});
    }
    return nullptr;
  }
  raised_.push_back({findings_.size(), true});
  restore({.kind = kind, .key = key, .site = site, .use = site.stack});
  if (key == kAllOtherSites) findings_.back().relate("note", "the count includes all further call sites of this kind");
  return &findings_.back();
}

Finding* FindingLog::find(Kind kind, uint64_t key) {
  const auto known = index_.find({kind, key});
  return known != index_.end() ? &findings_[known->second] : nullptr;
}

void FindingLog::restore(Finding finding) {
  const auto [entry, fresh] = index_.try_emplace({finding.kind, finding.key}, findings_.size());
  if (!fresh) return;
  ++per_kind_[finding.kind];
  findings_.push_back(std::move(finding));
}

}  // namespace hipsentry
