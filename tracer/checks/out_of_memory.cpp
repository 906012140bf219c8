// Where the memory is when an allocation fails: out-of-memory and deferred-release.
#include <fmt/format.h>

#include <set>

#include "tracer/checks/phrases.h"
#include "tracer/text.h"

namespace hipsentry {
namespace {

struct Holder {
  Site site;
  uint64_t bytes = 0;
  uint64_t blocks = 0;
};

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

struct Account {
  Overhead overhead;
  std::map<StackId, Holder> holders;
  uint64_t live = 0;
  uint64_t redirected = 0;
  uint64_t pooled = 0;
  uint64_t quarantined = 0;
  uint64_t held = 0;
  uint64_t in_pool_heap = 0;  ///< The part of `live` and `held` that pools have cut from a heap.
  uint64_t deferred = 0;
  uint64_t physical = 0;
  uint64_t released = 0;
  uint64_t internal = 0;
  const FreedBlock* largest_deferred = nullptr;
};

bool competes(const Block& block, const Shortage& shortage) {
  return shortage.host ? block.kind == MemoryKind::kHost : block.in_device_memory() && block.device == shortage.device;
}

/// For a block whose memory is taken: a driver allocation of its own, or else a piece of its pool's heap.
void count_source(const Block& block, Account& account) {
  if (block.backed) account.overhead.add(block.range);
  if (!block.backed && block.kind == MemoryKind::kPool) account.in_pool_heap += block.range.size;
}

bool is_being_freed(const Model& model, const FreedBlock& freed) {
  const auto open = model.open_calls.find(freed.freed_by.tid);
  return open != model.open_calls.end() && open->second.site.seq == freed.free.seq;
}

void count_freed(const Model& model, const Shortage& shortage, Account& account) {
  for (const FreedBlock& freed : model.blocks.history()) {
    if (!competes(freed.block, shortage)) continue;
    const uint64_t size = freed.block.range.size;
    if (freed.keeper == Keeper::kQuarantine) account.quarantined += size;
    if (freed.keeper == Keeper::kMemoryHold) account.held += size;
    if (freed.keeper == Keeper::kRuntime || freed.keeper == Keeper::kQuarantine || freed.keeper == Keeper::kMemoryHold)
      count_source(freed.block, account);
    if (freed.keeper != Keeper::kRuntime || is_being_freed(model, freed)) continue;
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

void count_live(const Model& model, const Shortage& shortage, Account& account) {
  for (const Block& block : model.blocks.live()) {
    if (block.redirected) account.redirected += block.range.size;
    if (!competes(block, shortage)) continue;
    Holder& holder = account.holders.try_emplace(block.alloc.stack, Holder{block.alloc}).first->second;
    holder.bytes += block.range.size;
    ++holder.blocks;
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

void relate_account(Finding& finding, const Account& account, const Shortage& shortage) {
  constexpr size_t kMostHolders = 5;
  std::vector<Holder> holders;
  for (const auto& [stack, holder] : account.holders) holders.push_back(holder);
  std::stable_sort(holders.begin(), holders.end(), [](const Holder& a, const Holder& b) { return a.bytes > b.bytes; });
  uint64_t elsewhere = account.live;
  for (size_t i = 0; i < std::min(holders.size(), kMostHolders); ++i) {
    const Holder& holder = holders[i];
    elsewhere -= holder.bytes;
    finding.relate("live",
                   fmt::format("{} in {} from {}", size_text(holder.bytes), count_text(holder.blocks, "block"),
                               holder.site.api.text()),
                   holder.site.stack, holder.bytes);
  }
  const auto line = [&](const char* role, uint64_t bytes, std::string_view text) {
    if (bytes != 0) finding.relate(role, fmt::format("{} {}", size_text(bytes), text), {}, bytes);
  };
  line("live", elsewhere, "from other call sites");
  line("redirected", account.redirected, "live in system RAM");
  line("pools", account.pooled, "freed, and kept by stream-ordered pools");
  line("quarantine", account.quarantined, "freed, and kept by --quarantine");
  line("held", account.held, "freed, and kept by --hold-memory, which could not give way here");
  line("deferred", account.deferred, "freed, but still held by the runtime");
  line("vmm", account.physical, "in physical allocations for virtual memory");
  line("vmm-released", account.released,
       "released under reservations that are still live; ROCm 7.2 keeps it until they are freed");
  line("runtime", account.internal, "the runtime's own");

  // The rest is worked out and not seen, so it gets no more than is left to explain.
  const Capacity capacity = shortage.capacity.value_or(Capacity{.total = UINT64_MAX});
  const uint64_t known = account.live + account.pooled + account.quarantined + account.held + account.deferred +
                         account.physical + account.internal + capacity.free;
  uint64_t unexplained = capacity.total - std::min(known, capacity.total);
  const auto estimate = [&](const char* role, uint64_t bytes, std::string_view text) {
    bytes = std::min(bytes, unexplained);
    unexplained -= bytes;
    line(role, bytes, text);
  };
  const Overhead& overhead = account.overhead;
  const std::string chunk = size_text(overhead.chunk());
  estimate(
      "pool-heap", capacity.physical - std::min(capacity.physical, account.physical + account.in_pool_heap),
      "unused in the heap of the stream-ordered pools; synchronising, or hipMemPoolTrimTo, gives back what it can");
  estimate(
      "rounding", overhead.rounding(),
      fmt::format("lost to ROCr's rounding: to 4 KiB, and to a multiple of {0} for a block larger than {0}", chunk));
  estimate("fragments", overhead.fragments(),
           fmt::format("in fragments between small blocks, which keep {} of {} from being released",
                       count_text(overhead.shared_chunks(), "chunk"), chunk));
  if (shortage.capacity) {
    line("rest", unexplained, "used by other processes, or by the driver for scratch memory, queues and code");
  }
  if (!shortage.advice.empty()) finding.relate("advice", std::string(shortage.advice));
}

void describe_deferred(Finding& finding, const Context& context, const Account& account) {
  const FreedBlock& freed = *account.largest_deferred;
  finding.message = fmt::format("{} live; the runtime still holds {} that the program freed", size_text(account.live),
                                size_text(account.deferred));
  point_at(finding, freed.block.range.address, freed);
  for (const Use& use : freed.block.uses) {
    finding.relate(
        "last-use",
        fmt::format("{} on {}", work_text(context.dictionary, use.site, use.kernel), Streams::describe(use.stream)),
        use.site.stack);
  }
  finding.relate("advice", "synchronising those streams after the free makes the runtime let go; so does --oom-retry");
}

}  // namespace

void report_out_of_memory(const Context& context, const Shortage& shortage) {
  Account account{Overhead(shortage.host ? 0 : context.model.summary.device(shortage.device).info.chunk)};
  count_freed(context.model, shortage, account);
  // The runtime is to blame only if what it holds would have made the difference.
  const bool runtime_held =
      account.deferred > 0 && (!shortage.capacity || shortage.capacity->free + account.deferred >= shortage.size);
  context.model.summary.starved = {context.site, shortage.size, runtime_held};

  Finding* deferred = runtime_held ? context.raise(Kind::kDeferredRelease) : nullptr;
  Finding* exhausted = context.raise(Kind::kOutOfMemory);
  if (deferred == nullptr && exhausted == nullptr) return;
  count_live(context.model, shortage, account);
  if (deferred != nullptr) describe_deferred(*deferred, context, account);
  if (exhausted == nullptr) return;
  exhausted->message = fmt::format("a request for {} {} failed with {} live", size_text(shortage.size),
                                   shortage.host ? "on the host" : fmt::format("on device {}", shortage.device),
                                   size_text(account.live));
  if (shortage.capacity) {
    exhausted->message +=
        fmt::format(" and {} of {} free", size_text(shortage.capacity->free), size_text(shortage.capacity->total));
  }
  relate_account(*exhausted, account, shortage);
}

void relieve(const Context& context, uint64_t size) {
  auto& starved = context.model.summary.starved;
  if (starved && (!starved->runtime_held || size >= starved->size)) starved.reset();
}

}  // namespace hipsentry
