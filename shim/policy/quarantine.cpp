#include "shim/policy/quarantine.h"

#include <deque>
#include <map>

#include "shim/policy/address_hold.h"
#include "shim/policy/redirect.h"
#include "shim/policy/sizes_by_address.h"

namespace hipsentry {
namespace {

struct Quarantines {
  struct Queue {
    std::deque<Range> oldest_first;
    uint64_t bytes = 0;
  };

  std::mutex mutex;
  std::map<const Runtime*, Queue> by_runtime;
  SizesByAddress sizes;
};

Quarantines& quarantines() { return immortal<Quarantines>(); }

std::optional<Range> take_oldest_beyond(const Runtime& runtime, uint64_t limit) {
  const Lock lock(quarantines().mutex);
  Quarantines::Queue& queue = quarantines().by_runtime[&runtime];
  if (queue.bytes <= limit) return std::nullopt;
  const Range oldest = queue.oldest_first.front();
  queue.oldest_first.pop_front();
  queue.bytes -= round_up(oldest.size, kPageSize);
  quarantines().sizes.erase(oldest.address);
  return oldest;
}

bool shrink_to(HipCall& call, uint64_t limit) {
  // Even a legal free would wait for the device, which a capture must not see.
  if (Call::any_capture()) return false;
  bool freed_any = false;
  while (const auto block = take_oldest_beyond(call.runtime(), limit)) {
    const RelaxedCapture relaxed(call.runtime());
    const bool release_is_seen = Recorder::attached() != nullptr && Recorder::attached()->inspect([&](Model& model) {
      const FreedBlock* freed = model.blocks.freed_at(block->address);
      return freed != nullptr && freed->block.backed;
    });
    call.record(Keep{block->address, release_is_seen ? Keeper::kRuntime : Keeper::kNobody});
    unbook_redirected(block->address.pointer());
    call.runtime().invoke("hipFree", block->address.pointer());
    hold_address(block->address);
    freed_any = true;
  }
  return freed_any;
}

}  // namespace

void quarantine_block(HipCall& call, Range block) {
  call.record(Keep{block.address, Keeper::kQuarantine});
  {
    const Lock lock(quarantines().mutex);
    Quarantines::Queue& queue = quarantines().by_runtime[&call.runtime()];
    queue.oldest_first.push_back(block);
    queue.bytes += round_up(block.size, kPageSize);
    quarantines().sizes[block.address] = block.size;
  }
  shrink_to(call, round_up(Call::options().quarantine, kPageSize));
}

bool is_quarantined(const void* pointer) {
  const Lock lock(quarantines().mutex);
  return lies_in_any(quarantines().sizes, {Address::of(pointer), 1});
}

bool drain_quarantine(HipCall& call) { return Call::options().quarantine > 0 && shrink_to(call, 0); }

}  // namespace hipsentry
