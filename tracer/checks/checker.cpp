#include "tracer/checks/checker.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace hipsentry {

const std::vector<FindingLog::Raised>& Checker::check(const Site& site, const Caller& caller, const Event& event) {
  std::visit([&](const auto& body) { check(site, caller, body); }, event);
  return findings_.raised();
}

void Checker::keep_call() { model_.open_calls[call_.caller.tid] = std::move(call_); }

void Checker::label_findings(const Site& site, const Caller& caller) {
  model_.summary.flagged_call = site.seq;
  const auto labels = model_.labels.find(caller.tid);
  if (labels == model_.labels.end()) return;
  for (const FindingLog::Raised& raised : findings_.raised()) {
    if (raised.fresh)
      findings_.at(raised.index).relate("label", fmt::format("{}", fmt::join(labels->second.open, " > ")));
  }
}

void Checker::start_child() {
  findings_.clear();
  model_.open_calls.clear();
  model_.labels.clear();
  const Summary& parent = model_.summary;
  model_.summary = {.last = parent.last,
                    .inherited_until = parent.last.seq,
                    .mode = parent.mode,
                    .runtimes = parent.runtimes,
                    .facts = parent.facts,
                    .devices = parent.devices,
                    .peers = parent.peers};
}

}  // namespace hipsentry
