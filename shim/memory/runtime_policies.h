// The policies that each runtime has its own of.
#pragma once

#include "shim/memory/breadcrumbs.h"
#include "shim/memory/guard_slots.h"
#include "shim/memory/oom_retry.h"
#include "shim/memory/packed_blocks.h"
#include "shim/memory/poison.h"
#include "shim/memory/pool_hold.h"
#include "shim/memory/quarantine.h"
#include "shim/memory/redirect.h"
#include "shim/memory/slack_checks.h"
#include "shim/record/work_observer.h"

namespace hipsentry {

struct RuntimePolicies final : WorkObserver {
  RuntimePolicies(Options options, const GpuRuntime& gpu, SharedPolicies& shared)
      : options(std::move(options)), gpu(gpu), shared(shared) {}

  /// Null unless some policy needs to be told of work.
  WorkObserver* observer() { return observes_ ? this : nullptr; }

  void before_work(const EventLog& log, Handle stream, std::span<const Address> named) override {
    if (poison.is_on()) poison.before_work(log, stream, named);
  }
  void after_work(const EventLog& log, Handle stream, uint64_t seq) override { breadcrumbs.drop(log, stream, seq); }
  void count_submitting(int change) override { fences.submitting += change; }

  /// Call when the runtime may have forgotten the shim's pinned memory.
  void pin_again() {
    slack.pin_again();
    breadcrumbs.pin_again();
  }

  const Options options;
  const GpuRuntime& gpu;
  SharedPolicies& shared;

 private:
  const bool observes_ = options.observes_work();

 public:
  DevicePlans plans{options, gpu, shared};
  Redirector redirector{options.host_memory, gpu, shared.ram};
  RedirectedFills fills{gpu};
  Guards guards{options, gpu, shared};
  StreamFences fences{observes_, gpu};
  GuardSlots slots{options, gpu, shared, guards, fences};
  SlackChecks slack{guards.is_on(), gpu};
  PackedBlocks packed{gpu};
  Poison poison{options.poison, gpu, fills, fences};
  Breadcrumbs breadcrumbs{options.deep, gpu};
  Quarantine quarantine{options.quarantine, gpu, shared, guards};
  PoolHold pools{options, gpu, shared.blocks, plans};
  OomRetry retry{options.oom_retry, gpu};
};

}  // namespace hipsentry
