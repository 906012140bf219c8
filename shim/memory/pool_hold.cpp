#include "shim/memory/pool_hold.h"

#include <thread>

#include "shim/interpose/fork_shield.h"

namespace hipsentry {
namespace {

/// HIP 7 cuts a pool's blocks from a heap that grows by this much. Before that, each is an allocation of ROCr's.
constexpr uint64_t kHeapChunk = 32 << 20;
constexpr uint64_t kRocrChunk = 2 << 20;

constexpr std::chrono::seconds kLongestWait{2};

template <class Test>
void poll_until(std::chrono::steady_clock::time_point deadline, Test is_done) {
  while (!is_done() && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(std::chrono::microseconds(100));
}

}  // namespace

// --- Live blocks

const void* PoolHold::current_pool(const EventLog& log, Handle stream) const {
  const Caller caller = log.caller();
  return gpu_.current_pool(log.ask(caller.device, [&](Model& model) {
    const Stream* known = model.streams.find(Streams::id_of(caller, stream));
    return known != nullptr ? known->device : caller.device;
  }));
}

void PoolHold::note_block(const EventLog& log, Address address, const void* pool) {
  if (pool == nullptr) return;
  const auto made = log.ask(std::optional<ManagedBlock>(), [&](Model& model) -> std::optional<ManagedBlock> {
    const Block* live = model.blocks.live_at(address);
    if (live == nullptr || live->kind != MemoryKind::kPool) return std::nullopt;
    return ManagedBlock{.range = live->range, .membership = {{pool, live->runtime, live->device, live->backed}}};
  });
  if (!made) return;
  in_use_ = true;
  const int32_t device = made->membership->device;
  const bool from_heap = gpu_.pools_have_heaps() && !made->membership->backed;
  const HoldBudget budget = HoldBudget::on_gpu(options_, plans_.of(log, device).total);
  const Lock lock(mutex_);
  if (!accounts_.open(pool, device, from_heap ? kHeapChunk : 1)) return;
  take_live(address);  // If there is one, its free was not seen.
  blocks_.put(*made);
  queues_.try_emplace(device, budget, from_heap ? kHeapChunk : kRocrChunk).first->second.chunks().add_live(made->range);
  accounts_.change(pool, [&](PoolUsage& usage) { usage.add_live(made->range.size); });
}

/// Call under the mutex. Nothing, too, if the block's pool has been destroyed: that goes with its last block.
std::optional<ManagedBlock> PoolHold::take_live(Address address) {
  const std::optional<ManagedBlock> block = blocks_.find(address);
  if (!block || !block->membership || block->state != ManagedBlock::State::kLive) return std::nullopt;
  blocks_.take(address);
  if (const auto queue = queues_.find(block->membership->device); queue != queues_.end())
    queue->second.chunks().remove_live(block->range);
  const auto remove = [&](PoolUsage& usage) { usage.remove_live(block->range.size); };
  return accounts_.change(block->membership->pool, remove) ? block : std::nullopt;
}

// --- Holding

bool PoolHold::hold(const EventLog& log, const Block& block, std::optional<Handle> stream) {
  const Caller caller = log.caller();
  std::optional<ManagedBlock> known;
  if (block.runtime == caller.runtime) {
    const Lock lock(mutex_);
    known = take_live(block.range.address);
  }
  // The stream must be at hand later. A thread's own ends unseen, and the null stream's handle names no device.
  const bool stream_stays = stream != kPerThreadStream && (stream != kNullStream || caller.device == block.device);
  if (known && stream_stays && !log.any_capture()) {
    const SavedError error(gpu_);
    const bool held = try_to_hold(log, *known, stream);
    error.restore();
    if (held) return true;
  }
  if (!block.backed) record_return_to_pool(log, block.range.address, false);
  return false;
}

/// May leave an error in the runtime.
bool PoolHold::try_to_hold(const EventLog& log, ManagedBlock block, std::optional<Handle> stream) {
  PoolMembership& member = *block.membership;
  const DevicePlan plan = plans_.of(log, member.device);
  const uint64_t budget = HoldBudget::on_gpu(options_, plan.total).bytes;
  if (block.range.size > budget) return false;
  block.range.size = std::max(block.range.size, gpu_.real_size_of(block.range.address));
  if (block.range.size > budget) return false;
  // A plain free must still wait, and fail, as the runtime's would have.
  if (!stream && (gpu_.pools_have_heaps() ? gpu_.has_failed() : gpu_.wait_as_a_free_would(member.device) != kSuccess))
    return false;

  const auto no_capture = keep_captures_out(log);
  if (!no_capture) return false;
  const bool short_of_memory = plans_.is_short_of_memory(plan);
  const uint64_t needed = short_of_memory ? HoldQueue::kEverything : block.range.size;
  if (!make_room(log, member.device, needed, stream) || short_of_memory) return false;
  if (stream) {
    member.freed_on = Streams::id_of(log.caller(), *stream);
    member.event = gpu_.record_event(*stream);
    if (!member.event) return false;
  }

  log.record(HolderChange{block.range.address, HeldBy::kMemoryHold});
  block.state = ManagedBlock::State::kHeldInPool;
  const Lock lock(mutex_);
  blocks_.put(block);
  queues_.at(member.device).add_newest(block.range);
  accounts_.change(member.pool, [&](PoolUsage& usage) { usage.add_held(block.range.size); });
  return true;
}

/// Frees older blocks in the way that the program is freeing this one, so that it waits for nothing new. False if one
/// is in the way that another stream may still be using.
bool PoolHold::make_room(const EventLog& log, int32_t device, uint64_t size, std::optional<Handle> stream) {
  while (const std::optional<ManagedBlock> oldest = take_oldest_for(device, size)) {
    const bool same_stream = stream && oldest->membership->freed_on == Streams::id_of(log.caller(), *stream);
    if (!same_stream && !is_idle(*oldest->membership)) {
      const Lock lock(mutex_);
      queues_.at(device).add_oldest(oldest->range);
      return false;
    }
    really_free(log, oldest->range.address, stream);
  }
  return true;
}

// --- Releasing

/// Takes the block from its queue, and leaves it in the table.
std::optional<ManagedBlock> PoolHold::take_oldest_for(int32_t device, uint64_t size) {
  const Lock lock(mutex_);
  const auto queue = queues_.find(device);
  while (const std::optional<Range> oldest =
             queue != queues_.end() ? queue->second.take_oldest_for(size) : std::nullopt) {
    std::optional<ManagedBlock> block = blocks_.find(oldest->address);
    if (block && block->state == ManagedBlock::State::kHeldInPool) return block;
  }
  return std::nullopt;
}

void PoolHold::record_return_to_pool(const EventLog& log, Address address, bool backed) const {
  const HeldBy pool = gpu_.pools_have_heaps() ? HeldBy::kPoolHeap : HeldBy::kNobody;
  log.record(HolderChange{address, backed ? HeldBy::kRuntime : pool});
}

/// The block must be idle, or `stream` must be ordered after its uses. Returns its pool, if that is still there.
const void* PoolHold::really_free(const EventLog& log, Address address, std::optional<Handle> stream) {
  std::optional<ManagedBlock> block;
  {
    const Lock lock(mutex_);
    block = blocks_.take(address);
    if (!block) return nullptr;
    accounts_.change(block->membership->pool, [&](PoolUsage& usage) { usage.remove_held(block->range.size); });
  }
  record_return_to_pool(log, address, block->membership->backed);
  stream ? gpu_.free_on_stream(address, *stream) : gpu_.free(address);
  if (block->membership->event) gpu_.destroy_event(*block->membership->event);
  return block->membership->pool;
}

/// The caller keeps captures out. With a deadline, it first waits for each block's work, so that the memory can be had
/// at once. Returns the blocks' pools, with null for those that are gone.
std::set<const void*> PoolHold::release_all(const EventLog& log, int32_t device, std::optional<Deadline> wait_until) {
  std::set<const void*> pools;
  while (const std::optional<ManagedBlock> block = take_oldest_for(device, HoldQueue::kEverything)) {
    const PoolMembership& member = *block->membership;
    const OnDevice on_device(gpu_, log.caller().device, device);
    if (wait_until) poll_until(*wait_until, [&] { return is_idle(member); });
    const bool idle = is_idle(member);
    // On its own stream, a block makes no stream wait for another. But later work there would keep its memory.
    std::optional<Handle> stream =
        !member.event || (idle && wait_until) ? kNullStream : Streams::handle_of(member.freed_on);
    if (idle && gpu_.pools_have_heaps()) stream.reset();
    pools.insert(really_free(log, block->range.address, stream));
  }
  return pools;
}

void PoolHold::release(const EventLog& log, int32_t device) {
  if (const auto no_capture = keep_captures_out(log)) release_all(log, device, std::nullopt);
}

bool PoolHold::reclaim(const EventLog& log, int32_t device) {
  const auto no_capture = keep_captures_out(log);
  if (!no_capture) return false;
  // The work before the frees may itself be waiting for this thread, so the wait has an end.
  const Deadline deadline = std::chrono::steady_clock::now() + kLongestWait;
  const std::set<const void*> pools = release_all(log, device, deadline);
  if (pools.empty()) return false;
  const OnDevice on_device(gpu_, log.caller().device, device);
  if (!gpu_.pools_have_heaps()) poll_until(deadline, [&] { return !gpu_.is_busy(kNullStream); });
  for (const void* pool : pools) {
    if (pool != nullptr) gpu_.trim_pool(pool);
  }
  return true;
}

// --- Captures, and the ends of streams and pools

/// Empty during a capture, which asking about an event could break. Otherwise none begins while the result lives.
std::shared_lock<std::shared_timed_mutex> PoolHold::keep_captures_out(const EventLog& log) {
  std::shared_lock lock(handles_);
  if (log.any_capture()) lock.unlock();
  return lock;
}

std::unique_lock<std::shared_timed_mutex> PoolHold::keep_out() {
  // The other side holds this lock across calls of the runtime, so the wait must have an end.
  return {handles_, std::chrono::system_clock::now() + 2 * kLongestWait};
}

int PoolHold::destroy_stream(Handle stream, const std::function<int()>& destroy) {
  if (!is_in_use()) return destroy();
  const auto was_freed_there = [&](Range range) {
    const std::optional<ManagedBlock> block = blocks_.find(range.address);
    return block && block->membership && block->membership->event && block->membership->freed_on == stream;
  };
  std::vector<Address> addresses;
  std::vector<Handle> events;
  {
    const auto alone = keep_out();
    const Lock lock(mutex_);
    for (auto& [device, queue] : queues_) {
      for (const Range& range : queue.take_if(was_freed_there)) {
        addresses.push_back(range.address);
        events.push_back(*blocks_.find(range.address)->membership->event);
      }
    }
  }
  // HIP reads an event's stream to answer any question about it, so the events must go first. They are not needed
  // afterwards, since HIP waits for the stream's work before it destroys the stream.
  for (const Handle event : events) gpu_.destroy_event(event);
  const int status = destroy();
  const Lock lock(mutex_);
  for (const Address address : addresses) {
    std::optional<ManagedBlock> block = blocks_.find(address);
    if (!block || block->state != ManagedBlock::State::kHeldInPool) continue;  // The device was reset meanwhile.
    block->membership->event.reset();
    block->membership->freed_on = {};
    blocks_.put(*block);
    queues_.at(block->membership->device).add_newest(block->range);
  }
  return status;
}

void PoolHold::forget_pool(const EventLog& log, const void* pool) {
  if (const std::optional<int32_t> device = accounts_.device_if_holding(pool)) {
    const SavedError error(gpu_);
    release(log, *device);
    error.restore();
  }
  const auto alone = keep_out();
  const Lock lock(mutex_);
  accounts_.close(pool);
  // Another pool may get the handle, and must not be charged for these.
  blocks_.filter([&](ManagedBlock& block) {
    if (block.membership && block.membership->pool == pool) block.membership->pool = nullptr;
    return true;
  });
}

void PoolHold::forget_all_pools(const EventLog& log) {
  if (!is_in_use()) return;
  std::vector<int32_t> devices;
  {
    const Lock lock(mutex_);
    for (const auto& [device, queue] : queues_) devices.push_back(device);
  }
  for (const int32_t device : devices) release(log, device);
  // What a capture has kept from being released is dropped too, since its addresses may get a new owner.
  const auto alone = keep_out();
  const Lock lock(mutex_);
  const uint32_t runtime = log.caller().runtime;
  blocks_.filter([&](const ManagedBlock& block) { return !block.membership || block.membership->runtime != runtime; });
  accounts_.close_all();
  for (auto& [device, queue] : queues_) queue.clear();
}

uint64_t PoolHold::taken(int32_t device) {
  if (!is_in_use()) return 0;
  const std::shared_lock pools_stay(handles_);
  return accounts_.taken_by_hold(device);
}

}  // namespace hipsentry
