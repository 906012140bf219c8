// The rules. Each `apply` checks one kind of event against the model, and then updates the model.
#pragma once

#include "tracer/checks/finding_log.h"
#include "tracer/dictionary.h"
#include "tracer/model/model.h"

namespace hipsentry {

/// One event's passage through the checks.
struct Context {
  Model& model;
  const Dictionary& dictionary;
  FindingLog& findings;
  const Site& site;
  const Caller& caller;
  OpenCall& call;  ///< Kept until the call returns, if the event awaits a return.

  /// The finding to describe, or null if this call site already has one of this kind. Also null for what merely
  /// follows from a GPU's failure.
  Finding* raise(Kind kind) const { return raise(kind, static_cast<uint64_t>(site.stack)); }
  Finding* raise(Kind kind, uint64_t key) const {
    const bool follows = model.summary.calls_are_failing() && kind != Kind::kGpuFault && kind != Kind::kHang;
    return follows ? nullptr : findings.raise(kind, key, site);
  }

  /// Puts the call on a stream.
  Stream& enqueue(Handle handle) const {
    Stream& stream = model.streams.get(caller, handle, site.seq);
    if (stream.capture == 0) model.streams.enqueue(stream, site.seq);
    return stream;
  }

  /// Once the call has returned, the work on the device is done.
  void waits_for_device(int32_t device) const {
    call.waits_for = Scope::kDevice;
    call.caller.device = device;
  }
};

// lifetimes.cpp
void apply(const Context& context, const Alloc& alloc);
void apply(const Context& context, const Free& free);
void apply(const Context& context, const Keep& keep);
void apply(const Context& context, const RedzoneWritten& written);
void apply(const Context& context, const TensorAlloc& alloc);
void apply(const Context& context, const TensorFree& free);
void apply(const Context& context, const DriverAlloc& alloc);
void apply(const Context& context, const DriverFree& free);
void apply(const Context& context, const DriverUnreserve& unreserve);
void apply(const Context& context, const DeviceReset& reset);
void finish_free(const Context& context, const OpenCall& call, const std::optional<Error>& error);
void report_leaks(const Context& context);

// accesses.cpp
void apply(const Context& context, const Fill& fill);
void apply(const Context& context, const Copy& copy);
void apply(const Context& context, const Launch& launch);
void apply(const Context& context, const GraphLaunch& launch);
void apply(const Context& context, const Share& share);

// ordering.cpp
void apply(const Context& context, const Callback& callback);
void apply(const Context& context, const CallbackRun& run);
void apply(const Context& context, const StreamCreate& create);
void apply(const Context& context, const StreamDestroy& destroy);
void apply(const Context& context, const EventRecord& record);
void apply(const Context& context, const EventDestroy& destroy);
void apply(const Context& context, const StreamWait& wait);
void apply(const Context& context, const Sync& sync);
void apply(const Context& context, const CaptureBegin& begin);
void apply(const Context& context, const CaptureEnd& end);
void finish_wait(const Context& context, const OpenCall& call);
/// A capture ends when the last of its streams is destroyed.
void end_orphaned_captures(Model& model);
/// Reports a use of the block that `stream` is not ordered after. `action` is "freed" or "unmapped".
void check_uses_ordered(const Context& context, const Block& block, const Stream& stream, std::string_view action);
/// Reports a use of the block that the host has not waited for.
void check_uses_finished(const Context& context, const Block& block);
void check_allocation_ordered(const Context& context, const Block& block, const Stream& stream);

// mappings.cpp
void apply(const Context& context, const VmmReserve& reserve);
void apply(const Context& context, const VmmFree& free);
void apply(const Context& context, const VmmCreate& create);
void apply(const Context& context, const VmmRetain& retain);
void apply(const Context& context, const VmmRelease& release);
void apply(const Context& context, const VmmExport& offer);
void apply(const Context& context, const VmmMap& map);
void apply(const Context& context, const VmmUnmap& unmap);
void apply(const Context& context, const VmmAccess& access);
/// Gives a virtual memory call its effect, once it has succeeded.
void finish_vmm(const Context& context, const OpenCall& call);

// failures.cpp
void report_failure(const Context& context, const Error& error);
void apply(const Context& context, const Hang& hang);

// out_of_memory.cpp
struct Shortage {
  uint64_t size;
  int32_t device;
  bool host;
  std::optional<Capacity> capacity;
  std::string_view advice;
};
void report_out_of_memory(const Context& context, const Shortage& shortage);
/// Notes that an allocation succeeded.
void relieve(const Context& context, uint64_t size);

// faults.cpp
void apply(const Context& context, const Fault& fault);

// gpu_failures.cpp
/// For a fault that has a cause.
void describe_gpu_failure(FaultCause cause, Finding& finding);
/// True if the error is the sticky one of a GPU that has failed. The first is a finding, unless there is one already.
/// `waited` says that the call waits for the GPU.
bool report_sticky_error(const Context& context, const Error& error, bool waited);
/// For a call that has succeeded. A GPU that can be waited for again has had its context replaced.
void notice_recovery(const Context& context, const OpenCall& call);

}  // namespace hipsentry
