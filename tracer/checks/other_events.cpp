// The events that belong to no family of checks: a call's return, facts about the process, and its end.
#include "tracer/checks/checks.h"

namespace hipsentry {

void apply(const Context& /*context*/, const Enter& /*enter*/) {}

void apply(const Context& context, const Return& result) {
  Model& model = context.model;
  const auto open = model.open_calls.find(context.caller.tid);
  const bool waited = open != model.open_calls.end() && open->second.site.seq == result.call;
  if (waited) {
    const auto ended = model.open_calls.extract(open);
    if (ended.mapped().valid && result.error && result.error->cause == Cause::kInvalidValue &&
        result.call != model.summary.flagged_call && !model.summary.refused_call)
      model.summary.refused_call = {ended.mapped().site, result.error->name};
    finish_free(context, ended.mapped(), result.error);
    if (!result.error) {
      notice_recovery(context, ended.mapped());
      finish_wait(context, ended.mapped());
      finish_vmm(context, ended.mapped());
    }
  }
  if (result.call == 0) ++model.summary.api_calls;
  if (!result.error) return;
  model.graphs.drop_captured(result.call);
  model.destroyed.take_back(result.call);
  // A call that waits may have failed because of its own work.
  if (!waited || result.error->cause < Cause::kGpuFailed) model.streams.drop_work(result.call);
  const bool explained = result.call != 0 && result.call == model.summary.flagged_call;
  if (report_sticky_error(context, *result.error, waited)) return;
  if (!explained || result.error->cause == Cause::kBreaksCapture) report_failure(context, *result.error);
}

void apply(const Context& context, const GraphNodeEnable& edit) { context.model.graphs.apply(edit); }
void apply(const Context& context, const StreamProgress& progress) { context.model.streams.note_progress(progress); }
void apply(const Context& context, const StreamSeen& seen) {
  context.model.streams.get(context.caller, seen.stream, std::clamp<uint64_t>(seen.since, 1, context.site.seq));
}

void apply(const Context& context, const Facts& found) { add_facts(context.model.summary.facts, found.facts); }
void apply(const Context& context, const Mode& mode) { context.model.summary.mode = mode; }

void apply(const Context& context, const GraphCopy& copy) {
  context.model.graphs.apply(copy);
  context.model.destroyed.reuse(HandleKind::kGraph, copy.to);
}

void apply(const Context& context, const GraphDestroy& destroy) {
  context.model.graphs.destroy(destroy.graph);
  context.model.destroyed.add({HandleKind::kGraph, destroy.graph, context.site});
}

void apply(const Context& context, const PeerAccess& access) {
  auto& peers = context.model.summary.peers;
  std::erase_if(peers,
                [&](const PeerAccess& one) { return one.accessor == access.accessor && one.owner == access.owner; });
  if (access.enabled) peers.push_back(access);
  ++context.model.epoch;
}

void apply(const Context& context, const RuntimeLoaded& runtime) {
  auto& runtimes = context.model.summary.runtimes;
  if (std::find(runtimes.begin(), runtimes.end(), runtime.path) != runtimes.end()) return;
  runtimes.push_back(runtime.path);
  if (runtimes.size() < 2) return;
  if (Finding* finding = context.raise(Kind::kMixedRuntimes, runtimes.size()))
    context.describe(*finding, {MixedRuntimes{runtimes}});
}

void apply(const Context& context, const DeviceFound& found) {
  context.model.summary.device(context.caller.device).info = found;
}

void apply(const Context& context, const Notice& notice) {
  constexpr size_t kMostNotices = 32;
  auto& notices = context.model.summary.notices;
  if (notices.size() < kMostNotices && std::find(notices.begin(), notices.end(), notice.text) == notices.end()) {
    notices.push_back(notice.text);
  }
}

void apply(const Context& context, const Label& label) {
  constexpr size_t kDeepest = 32;
  Labels& labels = context.model.labels[context.caller.tid];
  labels.tid = context.caller.tid;
  if (label.text && labels.open.size() < kDeepest) {
    labels.open.push_back(*label.text);
  } else if (label.text) {
    ++labels.unrecorded;
  } else if (labels.unrecorded > 0) {
    --labels.unrecorded;
  } else if (!labels.open.empty()) {
    labels.open.pop_back();
  }
  if (labels.open.empty()) context.model.labels.erase(context.caller.tid);
}

void apply(const Context& context, const Exit& exit) {
  context.model.summary.exit_status = exit.status;
  if (!exit.abrupt && !context.model.summary.calls_are_failing()) report_leaks(context);
}

}  // namespace hipsentry
