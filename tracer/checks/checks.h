// The rules. Each `apply` checks one kind of event against the model, and then updates the model.
#pragma once

#include "tracer/checks/finding_log.h"
#include "tracer/checks/problems.h"
#include "tracer/checks/signatures.h"
#include "tracer/model/model.h"

namespace hipsentry {

/// One event's passage through the checks.
struct Context {
  Model& model;
  FindingLog& findings;
  const Site& site;
  const Caller& caller;
  OpenCall& call;  ///< Kept until the call returns, if the event awaits a return.
  const Dictionary& dictionary;
  Signatures& signatures;

  /// The finding to describe, or null if this call site already has one of this kind. Also null for what merely
  /// follows from a GPU's failure.
  Finding* raise(Kind kind, Uncertainty uncertainty = {}) const {
    return raise(kind, static_cast<uint64_t>(site.stack), uncertainty);
  }
  Finding* raise(Kind kind, uint64_t key, Uncertainty uncertainty = {}) const {
    const bool follows = model.summary.calls_are_failing() && kind != Kind::kGpuFault && kind != Kind::kHang;
    return follows ? nullptr : findings.raise(kind, key, site, uncertainty != Uncertainty::kNone);
  }

  /// Call once the finding's address and block are filled in.
  void describe(Finding& finding, Problem problem) const {
    const bool is_about_a_block = finding.kind <= Kind::kOutOfBounds && finding.memory != MemoryKind::kTensor;
    problem.follows_early_release = is_about_a_block && model.summary.released_live_block;
    findings.describe(finding, std::move(problem));
  }

  /// One that this call has allocated.
  Block new_block(Range range, MemoryKind kind) const {
    return {.range = range,
            .device = static_cast<int16_t>(caller.device),
            .runtime = static_cast<uint8_t>(caller.runtime),
            .kind = kind,
            .alloc = site};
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
void apply(const Context& context, const HolderChange& change);
void apply(const Context& context, const RedzoneWritten& written);
void apply(const Context& context, const TensorAlloc& alloc);
void apply(const Context& context, const TensorFree& free);
void apply(const Context& context, const DeviceReset& reset);
void finish_free(const Context& context, const OpenCall& call, const std::optional<Error>& error);

// driver_memory.cpp
void apply(const Context& context, const DriverAlloc& alloc);
void apply(const Context& context, const DriverFree& free);
void apply(const Context& context, const DriverUnreserve& unreserve);

// leaks.cpp
void report_leaks(const Context& context);

// other_events.cpp
void apply(const Context& context, const Enter& enter);
void apply(const Context& context, const Return& result);
void apply(const Context& context, const GraphNodeEnable& edit);
void apply(const Context& context, const StreamProgress& progress);
void apply(const Context& context, const StreamSeen& seen);
void apply(const Context& context, const Facts& found);
void apply(const Context& context, const Mode& mode);
void apply(const Context& context, const GraphCopy& copy);
void apply(const Context& context, const GraphDestroy& destroy);
void apply(const Context& context, const PeerAccess& access);
void apply(const Context& context, const RuntimeLoaded& runtime);
void apply(const Context& context, const DeviceFound& found);
void apply(const Context& context, const Notice& notice);
void apply(const Context& context, const Label& label);
void apply(const Context& context, const Exit& exit);

// work.cpp
void apply(const Context& context, const Fill& fill);
void apply(const Context& context, const Copy& copy);
void apply(const Context& context, const Launch& launch);
void apply(const Context& context, const Share& share);

// graph_work.cpp
void apply(const Context& context, const GraphNode& edit);
void apply(const Context& context, const GraphLaunch& launch);
/// Makes the work a node of the capture that the stream is part of.
HIPSENTRY_RARE void capture(const Context& context, const Stream& stream, NodeWork work);

// races.cpp
/// Where to describe work's access to a block, before `use_block`. Null if the race checks have no use for it.
Access* place_for_access(const Context& context, Stream& stream, Trust trust);
/// Notes that the work names the block, which is live. If it has an access, that is checked against other streams'.
void use_block(const Context& context, Stream& stream, Block& block, KernelId kernel, Trust trust, Access* access,
               uint64_t tensor_made);
/// Only notes that the work names the block, which may have been freed.
Use& note_use(const Context& context, const Stream& stream, Block& block, KernelId kernel, Trust trust);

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
/// Without an event, it waits for something that cannot be followed.
void wait_on_stream(Streams& streams, Stream& stream, std::optional<Handle> event);
/// A capture ends when the last of its streams is destroyed.
void end_orphaned_captures(Model& model);
/// Reports a use of the block that `stream` is not ordered after.
void check_uses_ordered(const Context& context, const Block& block, const Stream& stream);
/// Reports a use of the block that the host has not waited for.
void check_uses_finished(const Context& context, const Block& block);
HIPSENTRY_RARE void check_allocation_ordered(const Context& context, const Block& block, const Stream& stream,
                                             Uncertainty uncertainty = {});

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

// host_side.cpp
void apply(const Context& context, const Signal& signal);
void apply(const Context& context, const StaleHandle& stale);
void apply(const Context& context, const HandleReuse& reuse);

// failures.cpp
void report_failure(const Context& context, const Error& error);
void apply(const Context& context, const Hang& hang);
void apply(const Context& context, const Trouble& trouble);

// out_of_memory.cpp
void report_out_of_memory(const Context& context, const Shortage& shortage);
void apply(const Context& context, const AllocatorFull& full);
void note_successful_allocation(const Context& context, uint64_t size);

// faults.cpp
void apply(const Context& context, const Fault& fault);
void apply(const Context& context, const Traceback& traceback);

// gpu_failures.cpp
/// True if the error is the sticky one of a GPU that has failed. The first is a finding, unless there is one already.
/// `waited` says that the call waits for the GPU.
bool report_sticky_error(const Context& context, const Error& error, bool waited);
/// For a call that has succeeded. A GPU that can be waited for again has had its context replaced.
void notice_recovery(const Context& context, const OpenCall& call);

}  // namespace hipsentry
