// A GPU that stops with no page to blame, and the sticky error that calls return afterwards.
#include <fmt/format.h>

#include "tracer/checks/phrases.h"

namespace hipsentry {

void describe_gpu_failure(FaultCause cause, Finding& finding) {
  const auto say = [&](const char* message, Verdict blame, const char* evidence) {
    finding.message = message;
    finding.blame = blame;
    finding.evidence = evidence;
  };
  switch (cause) {
    case FaultCause::kApertureViolation:
      return say("a kernel used an address beyond all that the GPU can map (an aperture violation)",
                 Verdict::kApplication, "a kernel followed a wild pointer, or used an index far out of range");
    case FaultCause::kTrap:
      return say("a kernel trapped, as it does when an assert in it fails", Verdict::kApplication,
                 "a kernel stopped itself; an assert's text is in the program's output");
    case FaultCause::kIllegalInstruction:
      return say("a kernel ran an illegal instruction", Verdict::kUnknown,
                 "the code may have been built for another GPU (see HSA_OVERRIDE_GFX_VERSION), or been overwritten");
    case FaultCause::kQueueError:
      return say("the GPU stopped a queue that it could not carry out", Verdict::kUnknown,
                 "a launch may have asked for more than the GPU has, or the runtime wrote a bad packet");
    case FaultCause::kReset:
      return say("the GPU hung and was reset, which lost its memory", Verdict::kUnknown,
                 "a kernel of this process or another never ended, or the driver or firmware hung; see dmesg");
    case FaultCause::kEccError:
      return say("the GPU's memory had an error that ECC could not correct", Verdict::kRuntime,
                 "that is the hardware's fault, and not the program's; see dmesg");
  }
}

bool report_sticky_error(const Context& context, const Error& error, bool waited) {
  constexpr uint64_t kKey = kPageSize - 1;  // No fault has this one.
  std::optional<GpuFailure>& failure = context.model.summary.gpu_failure;
  if (error.cause != Cause::kGpuFailed && !(error.cause == Cause::kLaunchFailed && (waited || failure))) return false;
  if (failure) {
    if (failure->failed_calls++ == 0) *failure = {failure->key, 1, context.site, context.caller.device, error.name};
    return true;
  }
  failure = {kKey, 1, context.site, context.caller.device, error.name};
  if (Finding* finding = context.raise(Kind::kGpuFault, kKey)) {
    finding->message = fmt::format("earlier work failed on the GPU, and this call was the first to return {} ({})",
                                   error.name.text(), error.code);
    finding->blame = Verdict::kUnknown;
    finding->evidence = "the error gives no address and no kernel; the cause is most likely among the work in flight";
    finding->use = {};
    finding->relate("reported", fmt::format("by {}", context.site.api.text()), context.site.stack);
    relate_unfinished_work(*finding, context.model, context.dictionary, nullptr);
  }
  return true;
}

void notice_recovery(const Context& context, const OpenCall& call) {
  Summary& summary = context.model.summary;
  if (summary.calls_are_failing() && call.waits_for == Scope::kDevice &&
      call.caller.device == summary.gpu_failure->device && call.site.seq > summary.gpu_failure->first_call.seq)
    summary.gpu_failure.reset();
}

}  // namespace hipsentry
