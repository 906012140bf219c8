// What goes wrong on the CPU: an access to a freed block, and a call with a handle that has been destroyed.
#include "tracer/checks/facts.h"

namespace hipsentry {

void apply(const Context& context, const Signal& signal) {
  Model& model = context.model;
  model.summary.crash = {context.site, signal};
  if (!signal.address) return;
  const FreedBlock* freed = model.freed_at(*signal.address);
  if (freed == nullptr) return;
  // The runtime's own copy may be what touches it, after a finding about that call.
  const auto open = model.open_calls.find(context.caller.tid);
  if (open != model.open_calls.end() && open->second.site.seq == model.summary.flagged_call) return;
  if (Finding* finding = context.raise(Kind::kUseAfterFree)) {
    point_at(*finding, *signal.address, *freed);
    context.describe(*finding, {HostUseOfFreed{signal, age_of(*freed, context)}});
  }
}

void apply(const Context& context, const StaleHandle& stale) {
  const DestroyedHandle* destroyed = context.model.destroyed.find(stale.kind, stale.handle);
  if (destroyed == nullptr) return;
  if (Finding* finding = context.raise(stale.destroys ? Kind::kDoubleFree : Kind::kUseAfterFree)) {
    finding->free = destroyed->site.stack;
    context.describe(*finding, {UseOfDestroyed{stale, destroyed->site.api, context.site.time - destroyed->site.time}});
  }
}

void apply(const Context& context, const HandleReuse& reuse) {
  context.model.destroyed.reuse(reuse.kind, reuse.handle);
}

}  // namespace hipsentry
