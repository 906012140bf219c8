#include "tracer/checks/checker.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace hipsentry {

// The events that belong to no family of checks.

static void apply(const Context& /*context*/, const Enter& /*enter*/) {}

static void apply(const Context& context, const Return& result) {
  Model& model = context.model;
  const auto open = model.open_calls.find(context.caller.tid);
  const bool waited = open != model.open_calls.end() && open->second.site.seq == result.call;
  if (waited) {
    const auto ended = model.open_calls.extract(open);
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
  const bool explained = result.call != 0 && result.call == model.summary.flagged_call;
  if (report_sticky_error(context, *result.error, waited)) return;
  if (!explained || result.error->cause == Cause::kBreaksCapture) report_failure(context, *result.error);
}

static void apply(const Context& context, const GraphNode& edit) { context.model.graphs.apply(edit, context.site); }
static void apply(const Context& context, const GraphNodeEnable& edit) { context.model.graphs.apply(edit); }
static void apply(const Context& context, const GraphCopy& copy) { context.model.graphs.apply(copy); }
static void apply(const Context& context, const GraphDestroy& destroy) { context.model.graphs.destroy(destroy.graph); }

static void apply(const Context& context, const PeerAccess& access) {
  auto& peers = context.model.summary.peers;
  std::erase_if(peers,
                [&](const PeerAccess& one) { return one.accessor == access.accessor && one.owner == access.owner; });
  if (access.enabled) peers.push_back(access);
  ++context.model.epoch;
}

static void apply(const Context& context, const RuntimeLoaded& runtime) {
  auto& runtimes = context.model.summary.runtimes;
  if (std::find(runtimes.begin(), runtimes.end(), runtime.path) != runtimes.end()) return;
  runtimes.push_back(runtime.path);
  if (runtimes.size() < 2) return;
  if (Finding* finding = context.raise(Kind::kMixedRuntimes, runtimes.size())) {
    finding->message = fmt::format("{} HIP runtimes are loaded: {}", runtimes.size(), fmt::join(runtimes, " and "));
    finding->relate("advice",
                    "each waits only for its own work before a free. Build everything against one runtime; "
                    "until then, --quarantine can keep the run alive");
  }
}

static void apply(const Context& context, const DeviceFound& found) {
  context.model.summary.device(context.caller.device).info = found;
}

static void apply(const Context& context, const Notice& notice) {
  constexpr size_t kMostNotices = 32;
  auto& notices = context.model.summary.notices;
  if (notices.size() < kMostNotices && std::find(notices.begin(), notices.end(), notice.text) == notices.end()) {
    notices.push_back(notice.text);
  }
}

static void apply(const Context& context, const Label& label) {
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

static void apply(const Context& context, const Exit& exit) {
  context.model.summary.exit_status = exit.status;
  if (!exit.abrupt && !context.model.summary.calls_are_failing()) report_leaks(context);
}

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

[[gnu::hot, gnu::flatten]] void Checker::sift(std::vector<Argument>& arguments) {
  for (const Argument& argument : arguments) {
    if (is_stray(argument)) [[unlikely]]
      return drop_strays(arguments);
  }
}

void Checker::drop_strays(std::vector<Argument>& arguments) {
  size_t kept = 0;
  std::optional<uint32_t> impure;
  for (const Argument& argument : arguments) {
    if (is_stray(argument)) {
      if (argument.in == Passing::kWord) continue;
      impure = argument.index;
      for (size_t i = kept; i > 0 && arguments[i - 1].index == argument.index; --i)
        arguments[i - 1].in = Passing::kWord;
      continue;
    }
    Argument& copy = arguments[kept++] = argument;
    if (copy.index == impure) copy.in = Passing::kWord;
  }
  arguments.erase(arguments.begin() + static_cast<ptrdiff_t>(kept), arguments.end());
}

void Checker::start_child() {
  findings_ = {};
  model_.open_calls.clear();
  model_.labels.clear();
  const Summary& parent = model_.summary;
  model_.summary = {.last = parent.last,
                    .inherited_until = parent.last.seq,
                    .runtimes = parent.runtimes,
                    .devices = parent.devices,
                    .peers = parent.peers};
}

}  // namespace hipsentry
