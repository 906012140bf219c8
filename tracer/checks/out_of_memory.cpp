// Where the memory is when an allocation fails: out-of-memory and deferred-release.
#include <set>

#include "tracer/checks/facts.h"

namespace hipsentry {
namespace {

/// What ROCr takes from the GPU for a number of blocks, beyond their own bytes.
class Overhead {
 public:
  /// See DeviceFound::chunk.
  explicit Overhead(uint64_t chunk) : chunk_(chunk) {}

  void add(Range block) {
    if (chunk_ == 0) return;
    const bool shares = block.size <= chunk_;
    const uint64_t rounded = round_up(block.size, shares ? kPageSize : chunk_);
    rounding_ += rounded - block.size;
    if (!shares) return;
    shared_chunks_.insert(block.address.value / chunk_);
    in_shared_chunks_ += rounded;
  }

  uint64_t chunk() const { return chunk_; }
  uint64_t rounding() const { return rounding_; }
  uint64_t shared_chunks() const { return shared_chunks_.size(); }
  uint64_t fragments() const { return std::max(shared_chunks() * chunk_, in_shared_chunks_) - in_shared_chunks_; }

 private:
  uint64_t chunk_;
  uint64_t rounding_ = 0;
  std::set<uint64_t> shared_chunks_;
  uint64_t in_shared_chunks_ = 0;
};

/// The account, with what is needed while it is added up.
struct Tally : MemoryAccount {
  Overhead overhead;
  uint64_t in_pool_heap = 0;  ///< The part of `live` and `held` that pools have cut from a heap.
  const FreedBlock* largest_deferred = nullptr;
};

bool competes(const Block& block, const Shortage& shortage) {
  return shortage.host ? block.kind == MemoryKind::kHost : block.in_device_memory() && block.device == shortage.device;
}

/// For a block whose memory is taken: a driver allocation of its own, or else a piece of its pool's heap.
void count_source(const Block& block, Tally& account) {
  if (block.backed) account.overhead.add(block.range);
  if (!block.backed && block.kind == MemoryKind::kPool) account.in_pool_heap += block.range.size;
}

bool is_being_freed(const Model& model, const FreedBlock& freed) {
  const auto open = model.open_calls.find(freed.freed_by.tid);
  return open != model.open_calls.end() && open->second.site.seq == freed.free.seq;
}

void count_freed(const Model& model, const Shortage& shortage, Tally& account) {
  for (const FreedBlock& freed : model.blocks.history()) {
    if (!competes(freed.block, shortage)) continue;
    const uint64_t size = freed.block.range.size;
    if (freed.held_by == HeldBy::kQuarantine) account.quarantined += size;
    if (freed.held_by == HeldBy::kMemoryHold) account.held += size;
    if (freed.held_by == HeldBy::kRuntime || freed.held_by == HeldBy::kQuarantine ||
        freed.held_by == HeldBy::kMemoryHold)
      count_source(freed.block, account);
    if (freed.held_by != HeldBy::kRuntime || is_being_freed(model, freed)) continue;
    if (freed.block.kind == MemoryKind::kPool) {
      account.pooled += size;
      continue;
    }
    account.deferred += size;
    if (account.largest_deferred == nullptr || size >= account.largest_deferred->block.range.size) {
      account.largest_deferred = &freed;
    }
  }
}

void count_live(const Model& model, const Shortage& shortage, Tally& account) {
  for (const Block& block : model.blocks.live()) {
    if (block.redirected) account.redirected += block.range.size;
    if (!competes(block, shortage)) continue;
    account.live += block.range.size;
    count_source(block, account);
  }
  for (const Block& region : model.driver.live()) {
    if (!competes(region, shortage)) continue;
    account.internal += region.range.size;
    account.overhead.add(region.range);
  }
  if (shortage.host) return;
  for (const auto& [id, physical] : model.vmm.physicals()) {
    if (physical.device == shortage.device) account.physical += physical.size;
  }
  for (const auto& [address, reservation] : model.vmm.reservations) account.released += reservation.released;
}

/// Mappings are counted with their physical allocations, unless they have tensors.
Holders holders_for(Model& model, const Shortage& shortage) {
  constexpr size_t kMostHolders = 1024;
  const auto counts = [&](const Block& block) {
    return competes(block, shortage) || (block.kind == MemoryKind::kMapping && block.has_tensors && !shortage.host &&
                                         block.device == shortage.device);
  };
  return holders_in(model, {.most = kMostHolders, .counts = counts});
}

/// These figures are worked out and not seen, so each gets no more than is left to explain.
void estimate_the_rest(const Shortage& shortage, Tally& account) {
  const Capacity capacity = shortage.capacity.value_or(Capacity{.total = UINT64_MAX});
  const uint64_t known = account.live + account.pooled + account.quarantined + account.held + account.deferred +
                         account.physical + account.internal + capacity.free;
  uint64_t unexplained = capacity.total - std::min(known, capacity.total);
  const auto explain = [&](uint64_t bytes) {
    bytes = std::min(bytes, unexplained);
    unexplained -= bytes;
    return bytes;
  };
  account.unused_heap =
      explain(capacity.physical - std::min(capacity.physical, account.physical + account.in_pool_heap));
  account.rounding = explain(account.overhead.rounding());
  account.fragments = explain(account.overhead.fragments());
  account.rest = shortage.capacity ? unexplained : 0;
  account.chunk_size = account.overhead.chunk();
  account.shared_chunks = account.overhead.shared_chunks();
}

}  // namespace

void report_out_of_memory(const Context& context, const Shortage& shortage) {
  Tally account{{}, Overhead(shortage.host ? 0 : context.model.summary.device(shortage.device).info.chunk)};
  count_freed(context.model, shortage, account);
  // The runtime is to blame only if what it holds would have made the difference.
  const bool runtime_held =
      account.deferred > 0 && (!shortage.capacity || shortage.capacity->free + account.deferred >= shortage.size);
  context.model.summary.unmet_request = {context.site, shortage.size, runtime_held};

  Finding* deferred = runtime_held ? context.raise(Kind::kDeferredRelease) : nullptr;
  Finding* exhausted = context.raise(Kind::kOutOfMemory);
  if (deferred == nullptr && exhausted == nullptr) return;
  count_live(context.model, shortage, account);
  if (deferred != nullptr) {
    const FreedBlock& largest = *account.largest_deferred;
    const Uses& uses = largest.block.uses;
    point_at(*deferred, largest.block.range.address, largest);
    context.describe(*deferred, {DeferredRelease{account.live, account.deferred, {uses.begin(), uses.end()}}});
  }
  if (exhausted == nullptr) return;
  account.holders = holders_for(context.model, shortage);
  account.exported = shortage.host ? 0 : context.model.summary.freed_after_export;
  estimate_the_rest(shortage, account);
  context.describe(*exhausted, {OutOfMemory{shortage, static_cast<const MemoryAccount&>(account)}});
}

void apply(const Context& context, const AllocatorFull& full) {
  constexpr uint64_t kAllOfALog = uint64_t{1} << 33;
  Model& model = context.model;
  if (model.summary.from_log) {
    if (Finding* finding = context.raise(Kind::kOutOfMemory, kAllOfALog))
      context.describe(*finding, {FullAllocator{full}});
    return;
  }
  // If the runtime has refused the allocator's own request, that has the finding.
  Finding* finding = model.summary.unmet_request ? nullptr : context.raise(Kind::kOutOfMemory);
  if (finding != nullptr)
    context.describe(*finding, {FullAllocator{full, holders_for(model, {.device = context.caller.device})}});
}

void note_successful_allocation(const Context& context, uint64_t size) {
  auto& unmet_request = context.model.summary.unmet_request;
  if (unmet_request && (!unmet_request->runtime_held || size >= unmet_request->size)) unmet_request.reset();
}

}  // namespace hipsentry
