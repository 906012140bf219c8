#include "shim/memory/teardown.h"

#include "shim/memory/redzones.h"

namespace hipsentry {

std::vector<Address> prepare_for_reset(RuntimePolicies& policies, const EventLog& log) {
  const Caller caller = log.caller();
  policies.quarantine.drain(log);
  policies.slots.drain(log);
  policies.fills.release_values(caller.device);
  policies.pools.forget_all_pools(log);
  policies.packed.forget_device(caller.device);
  policies.fences.forget_device(caller.device);
  policies.pin_again();
  const std::vector<Address> ending = log.ask(std::vector<Address>(), [&](const Model& model) {
    std::vector<Address> starts;
    for (const Block& block : model.blocks.live()) {
      if (block.device == caller.device && block.runtime == caller.runtime &&
          (block.kind == MemoryKind::kDevice || block.guarded))
        starts.push_back(block.range.address);
    }
    return starts;
  });
  std::vector<Address> redirected;
  for (const Address start : ending) {
    const std::optional<ManagedBlock> block = policies.shared.blocks.take(start);
    if (!block) continue;
    if (block->is_guarded()) policies.guards.vacate(*block);
    block->is_guarded() ? policies.guards.forget(*block) : policies.shared.ram.give_back(block->system_ram);
    if (block->system_ram != 0) redirected.push_back(block->is_guarded() ? block->memory.address : start);
  }
  return redirected;
}

void inspect_at_exit(RuntimePolicies& policies, const EventLog& log, std::vector<ManagedBlock> tensors) {
  policies.slack.finish(log);
  // After a failure, a copy might never end.
  if (log.ask(true, [](const Model& model) { return model.summary.gpu_failure || !model.graphs.captures.empty(); }))
    return;
  std::vector<ManagedBlock> blocks = std::move(tensors);
  policies.shared.blocks.filter([&](ManagedBlock& block) {
    if (block.state == ManagedBlock::State::kLive && block.redzone > 0) blocks.push_back(block);
    return true;
  });
  for (const ManagedBlock& block : blocks) {
    // Its paint may still be on the way.
    if (block.redzone == 0 || (block.stream && !policies.fences.is_idle(log, *block.stream))) continue;
    if (const std::optional<Address> written = inspect_redzone(policies.gpu, block))
      log.record(RedzoneWritten{block.range.address, *written});
  }
}

}  // namespace hipsentry
