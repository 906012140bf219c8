// The sticky error that every call returns once work has failed on the GPU.
#include "tracer/checks/facts.h"
#include "tracer/checks/suspects.h"

namespace hipsentry {
namespace {

/// HIP and CUDA have the same numbers.
StickyError::Failure failure_of(const Error& error) {
  using enum StickyError::Failure;
  return error.code == 700 ? kIllegalAddress : error.code == 710 ? kAssert : kOther;
}

void describe_sticky_error(const Context& context, const Error& error, Finding& finding) {
  StickyError problem{error, failure_of(error), {}, work_in_flight(context.model, nullptr)};
  const std::vector<Suspect> suspects = find_suspects(context.model, {});
  finding.blame = Verdict::kUnknown;
  finding.use = {};
  if (!suspects.empty() && suspects.front().naming == Naming::kBreadcrumbs)
    problem.culprit = name_culprit(context, suspects);
  if (context.model.summary.from_log) problem.culprit = guess_from_last_launch(context.model, finding);
  if (const std::optional<Suspect>& named = problem.culprit.named) {
    finding.use = named->work.site.stack;
    if (problem.failure == StickyError::Failure::kIllegalAddress)
      guess_overrun_argument(context, problem.culprit, finding);
    if (problem.failure == StickyError::Failure::kAssert || !problem.culprit.guarded.empty())
      finding.blame = Verdict::kApplication;
  }
  context.describe(finding, {std::move(problem)});
}

}  // namespace

bool report_sticky_error(const Context& context, const Error& error, bool waited) {
  constexpr uint64_t kKey = kPageSize - 1;  // No fault has this one.
  std::optional<GpuFailure>& failure = context.model.summary.gpu_failure;
  if (error.cause != Cause::kGpuFailed && !(error.cause == Cause::kLaunchFailed && (waited || failure))) return false;
  if (failure) {
    if (failure->failed_calls++ == 0) *failure = {failure->key, 1, context.site, context.caller.device, error.name};
    return true;
  }
  failure = {kKey, 1, context.site, context.caller.device, error.name};
  if (Finding* finding = context.raise(Kind::kGpuFault, kKey)) describe_sticky_error(context, error, *finding);
  return true;
}

void notice_recovery(const Context& context, const OpenCall& call) {
  Summary& summary = context.model.summary;
  if (summary.calls_are_failing() && call.waits_for == Scope::kDevice &&
      call.caller.device == summary.gpu_failure->device && call.site.seq > summary.gpu_failure->first_call.seq)
    summary.gpu_failure.reset();
}

}  // namespace hipsentry
