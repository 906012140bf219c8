#include "shim/policy/pool_hold.h"

#include <functional>
#include <map>
#include <set>
#include <thread>

#include "shim/policy/device_plan.h"
#include "shim/policy/held_blocks.h"
#include "shim/policy/last_error.h"
#include "shim/policy/pool_usage.h"
#include "shim/policy/small_block_hold.h"

namespace hipsentry {
namespace {

using DeviceKey = std::pair<const Runtime*, int32_t>;

/// HIP 7 cuts a pool's blocks from a heap that grows by this much. Before that, each is an allocation of ROCr's.
constexpr uint64_t kHeapChunk = 32 << 20;
constexpr uint64_t kRocrChunk = 2 << 20;

constexpr std::chrono::seconds kLongestWait{2};

struct PoolBlock {
  Range range;
  const void* pool = nullptr;
  DeviceKey device;
  bool backed = false;  ///< As in Block.
  bool held = false;
  StreamId stream{};      ///< Of the program's free.
  void* event = nullptr;  ///< Behind that free. Null if the block was idle by then.
};

struct KnownPool {
  PoolUsage usage;
  DeviceKey device;
};

struct PoolHolds {
  std::mutex mutex;
  std::map<Address, PoolBlock> blocks;
  std::map<const void*, KnownPool> pools;
  std::set<const void*> limited_pools;
  std::map<DeviceKey, HeldBlocks<PoolBlock>> by_device;
  /// Shared while the hold hands the runtime a stream, a pool or an event. A capture or a destruction takes it alone.
  std::shared_timed_mutex handles;

  PoolUsage* usage_of(const void* pool) {
    const auto found = pools.find(pool);
    return found != pools.end() ? &found->second.usage : nullptr;
  }

  std::optional<PoolBlock> take_live(Address address) {
    const auto found = blocks.find(address);
    if (found == blocks.end() || found->second.held) return std::nullopt;
    const PoolBlock block = blocks.extract(found).mapped();
    by_device.at(block.device).chunks().remove_live(block.range);
    if (PoolUsage* usage = usage_of(block.pool)) usage->remove_live(block.range.size);
    return block;
  }

  /// For a block that has been taken from `by_device`. Returns its pool, or null if that has been destroyed.
  const void* forget_held(const PoolBlock& block) {
    const auto entry = blocks.extract(block.range.address);
    const void* pool = entry ? entry.mapped().pool : nullptr;
    if (PoolUsage* usage = usage_of(pool)) usage->remove_held(block.range.size);
    return pool;
  }

  void hold(PoolBlock block) {
    block.held = true;
    blocks[block.range.address] = block;
    by_device.at(block.device).chunks().add_live(block.range);
    by_device.at(block.device).hold(block);
    if (PoolUsage* usage = usage_of(block.pool)) usage->add_held(block.range.size);
  }
};

PoolHolds& pool_holds() { return immortal<PoolHolds>(); }
std::atomic<bool> any_pool_block = false;

/// Empty during a capture, which asking about an event could break. Otherwise none begins while the result lives.
std::shared_lock<std::shared_timed_mutex> keep_captures_out() {
  std::shared_lock lock(pool_holds().handles);
  if (Call::any_capture()) lock.unlock();
  return lock;
}

/// The oldest held block, unless there is room for `size` more bytes with it.
std::optional<PoolBlock> take_oldest_for(DeviceKey device, uint64_t size) {
  const Lock lock(pool_holds().mutex);
  const auto found = pool_holds().by_device.find(device);
  if (found == pool_holds().by_device.end() || found->second.empty() || found->second.has_room_for(size))
    return std::nullopt;
  return found->second.take_oldest();
}

/// More than any budget has room for.
constexpr uint64_t kEverything = UINT64_MAX / 2;

void record_return_to_pool(HipCall& call, Address address, bool backed) {
  const bool from_heap = call.runtime().is_version_7_or_later();
  call.record(Keep{address, backed ? Keeper::kRuntime : from_heap ? Keeper::kPoolHeap : Keeper::kNobody});
}

bool is_idle(const HipCall& call, const PoolBlock& block) {
  return block.event == nullptr || call.runtime().invoke("hipEventQuery", block.event) == Call::kSuccess;
}

/// The block must be idle, or `stream` must be ordered after its uses. Returns its pool, if that is still there.
const void* really_free(HipCall& call, const PoolBlock& block, std::optional<Handle> stream) {
  const void* pool = nullptr;
  {
    const Lock lock(pool_holds().mutex);
    pool = pool_holds().forget_held(block);
  }
  record_return_to_pool(call, block.range.address, block.backed);
  void* pointer = block.range.address.pointer();
  stream ? call.runtime().invoke("hipFreeAsync", pointer, *stream) : call.runtime().invoke("hipFree", pointer);
  if (block.event != nullptr) call.runtime().invoke("hipEventDestroy", block.event);
  return pool;
}

/// Frees older blocks in the way that the program is freeing this one, so that it waits for nothing new. False if one
/// is in the way that another stream may still be using.
bool make_room(HipCall& call, DeviceKey device, uint64_t size, std::optional<Handle> stream) {
  while (const std::optional<PoolBlock> oldest = take_oldest_for(device, size)) {
    const bool same_stream = stream && oldest->stream == Streams::id_of(call.origin().caller, *stream);
    if (!same_stream && !is_idle(call, *oldest)) {
      const Lock lock(pool_holds().mutex);
      pool_holds().by_device.at(device).put_back(*oldest);
      return false;
    }
    really_free(call, *oldest, stream);
  }
  return true;
}

/// Does to the host what hipFree would have done. False if the runtime refuses that.
bool stand_in_for_plain_free(const HipCall& call, int32_t device) {
  if (!call.runtime().is_version_7_or_later()) return wait_as_a_free_would(call, device) == Call::kSuccess;
  // HIP 7 waits for nothing. But once the GPU has failed, so does every call.
  int current = 0;
  return call.runtime().invoke("hipGetDevice", &current) == Call::kSuccess;
}

/// Records an event in the place of hipFreeAsync. False if the runtime refuses that.
bool mark_free_on_stream(HipCall& call, PoolBlock& block, Handle stream) {
  const HipRuntime& runtime = call.runtime();
  const unsigned flags =
      hip::kEventDisableTiming | (runtime.is_version_6_or_later() ? hip::kEventDisableSystemFence : 0);
  if (runtime.invoke("hipEventCreateWithFlags", &block.event, flags) != Call::kSuccess) return false;
  block.stream = Streams::id_of(call.origin().caller, stream);
  if (runtime.invoke("hipEventRecord", block.event, stream) == Call::kSuccess) return true;
  runtime.invoke("hipEventDestroy", block.event);
  return false;
}

/// A pool may answer a small request with any larger block that it has.
uint64_t real_size(const HipCall& call, Range range) {
  size_t size = 0;
  call.runtime().invoke("hipMemPtrGetInfo", range.address.pointer(), &size);
  return std::max<uint64_t>(size, range.size);
}

/// May leave an error in the runtime.
bool try_to_hold(HipCall& call, PoolBlock block, std::optional<Handle> stream) {
  const DevicePlan plan = plan_for(call, block.device.second);
  block.range.size = real_size(call, block.range);
  if (block.range.size > HoldBudget::on_gpu(Call::options(), plan.total).bytes) return false;
  if (!stream && !stand_in_for_plain_free(call, block.device.second)) return false;
  const auto no_capture = keep_captures_out();
  if (!no_capture) return false;
  const bool short_of_memory = plan.gpu != nullptr && is_short_of_memory(plan.gpu->agent);
  const bool has_room = make_room(call, block.device, short_of_memory ? kEverything : block.range.size, stream);
  if (!has_room || short_of_memory || (stream && !mark_free_on_stream(call, block, *stream))) return false;
  call.record(Keep{block.range.address, Keeper::kMemoryHold});
  const Lock lock(pool_holds().mutex);
  pool_holds().hold(block);
  return true;
}

/// Where to free a block outside any free of the program's, so that no stream waits for another. Nothing for hipFree.
std::optional<Handle> stream_for_release(const HipCall& call, const PoolBlock& block, bool at_once) {
  const bool idle = is_idle(call, block);
  if (idle && call.runtime().is_version_7_or_later()) return std::nullopt;
  // Later work on its own stream would keep an idle block's memory for longer.
  return block.event == nullptr || (idle && at_once) ? kNullStream : Streams::handle_of(block.stream);
}

/// The caller keeps captures out. Returns the blocks' pools, with null for those that are gone.
std::set<const void*> release_all(HipCall& call, int32_t device, const std::function<void(const PoolBlock&)>& wait) {
  std::set<const void*> pools;
  while (const std::optional<PoolBlock> block = take_oldest_for({&call.runtime(), device}, kEverything)) {
    const OnDevice on_device(call, device);
    if (wait) wait(*block);
    pools.insert(really_free(call, *block, stream_for_release(call, *block, wait != nullptr)));
  }
  return pools;
}

std::optional<KnownPool> pool_named(const void* pool) {
  const Lock lock(pool_holds().mutex);
  const auto found = pool_holds().pools.find(pool);
  return found != pool_holds().pools.end() ? std::optional(found->second) : std::nullopt;
}

uint64_t real_attribute(const HipCall& call, const void* pool, hip::PoolAttribute attribute) {
  uint64_t value = 0;
  call.runtime().invoke("hipMemPoolGetAttribute", pool, attribute, &value);
  return value;
}

}  // namespace

const void* current_pool(HipCall& call, Handle stream) {
  Recorder* recorder = Recorder::attached();
  if (recorder == nullptr) return nullptr;
  const int32_t device = recorder->inspect([&](Model& model) {
    const Stream* known = model.streams.find(Streams::id_of(call.origin().caller, stream));
    return known != nullptr ? known->device : call.device();
  });
  void* pool = nullptr;
  call.runtime().invoke("hipDeviceGetMemPool", &pool, device);
  return pool;
}

void note_pool_block(HipCall& call, Address block, const void* pool) {
  Recorder* recorder = Recorder::attached();
  if (recorder == nullptr) return;
  const std::optional<PoolBlock> made = recorder->inspect([&](Model& model) -> std::optional<PoolBlock> {
    const Block* live = model.blocks.live_at(block);
    if (live == nullptr || live->kind != MemoryKind::kPool) return std::nullopt;
    return PoolBlock{live->range, pool, {&call.runtime(), live->device}, live->backed};
  });
  if (!made) return;
  any_pool_block = true;
  const bool from_heap = call.runtime().is_version_7_or_later() && !made->backed;
  const HoldBudget budget = HoldBudget::on_gpu(Call::options(), plan_for(call, made->device.second).total);
  PoolHolds& holds = pool_holds();
  const Lock lock(holds.mutex);
  if (pool == nullptr || holds.limited_pools.contains(pool)) return;
  holds.take_live(block);  // Its free was not seen.
  holds.blocks[block] = *made;
  holds.by_device.try_emplace(made->device, budget, from_heap ? kHeapChunk : kRocrChunk)
      .first->second.chunks()
      .add_live(made->range);
  holds.pools.try_emplace(pool, KnownPool{PoolUsage(from_heap ? kHeapChunk : 1), made->device})
      .first->second.usage.add_live(made->range.size);
}

bool pools_are_in_use() { return any_pool_block.load(std::memory_order_relaxed); }

int free_pool_block(HipCall& call, const Block& block, std::optional<Handle> stream) {
  std::optional<PoolBlock> known;
  {
    const Lock lock(pool_holds().mutex);
    known = pool_holds().take_live(block.range.address);
    if (known && pool_holds().usage_of(known->pool) == nullptr) known.reset();  // The pool goes with its last block.
  }
  // The stream must be at hand later. A thread's own ends unseen, and the null stream's handle names no device.
  const bool stream_stays = stream != kPerThreadStream && (stream != kNullStream || call.device() == block.device);
  if (known && stream_stays && !Call::any_capture()) {
    const LastErrorKeeper last_error(call.runtime());
    const bool held = try_to_hold(call, *known, stream);
    last_error.restore();
    if (held) return Call::kSuccess;
  }
  if (!block.backed) record_return_to_pool(call, block.range.address, false);
  return call.forward();
}

bool is_held_pool_block(const void* pointer) {
  if (!pools_are_in_use()) return false;
  const Lock lock(pool_holds().mutex);
  const auto after = pool_holds().blocks.upper_bound(Address::of(pointer));
  if (after == pool_holds().blocks.begin()) return false;
  const PoolBlock& block = std::prev(after)->second;
  return block.held && block.range.contains(Address::of(pointer));
}

void release_pool_blocks(HipCall& call, int32_t device) {
  if (const auto no_capture = keep_captures_out()) release_all(call, device, nullptr);
}

bool reclaim_pool_blocks(HipCall& call, int32_t device) {
  const auto no_capture = keep_captures_out();
  if (!no_capture) return false;
  // The work before the frees may itself be waiting for this thread, so the wait has an end.
  const auto deadline = std::chrono::steady_clock::now() + kLongestWait;
  const auto wait_until = [&](auto is_done) {
    while (!is_done() && std::chrono::steady_clock::now() < deadline)
      std::this_thread::sleep_for(std::chrono::microseconds(100));
  };
  const std::set<const void*> pools =
      release_all(call, device, [&](const PoolBlock& block) { wait_until([&] { return is_idle(call, block); }); });
  if (pools.empty()) return false;
  const OnDevice on_device(call, device);
  if (!call.runtime().is_version_7_or_later())
    wait_until([&] { return call.runtime().invoke("hipStreamQuery", kNullStream) != Call::kNotReady; });
  for (const void* pool : pools) {
    if (pool != nullptr) call.runtime().invoke("hipMemPoolTrimTo", pool, size_t{0});
  }
  return true;
}

std::unique_lock<std::shared_timed_mutex> keep_pool_hold_out() {
  // The other side holds this lock across calls of the runtime, so the wait must have an end.
  return {pool_holds().handles, 2 * kLongestWait};
}

int destroy_stream_of_held_blocks(HipCall& call, Handle stream) {
  const auto is_on_stream = [&](const PoolBlock& block) { return block.event != nullptr && block.stream == stream; };
  std::vector<PoolBlock> blocks;
  {
    const auto alone = keep_pool_hold_out();
    const Lock lock(pool_holds().mutex);
    for (auto& [device, held] : pool_holds().by_device) {
      for (const PoolBlock& block : held.take_if(is_on_stream)) blocks.push_back(block);
    }
  }
  // HIP reads an event's stream to answer any question about it. And it waits for the stream here, so none is left.
  for (const PoolBlock& block : blocks) call.runtime().invoke("hipEventDestroy", block.event);
  const int status = call.forward();
  const Lock lock(pool_holds().mutex);
  for (PoolBlock& block : blocks) {
    if (!pool_holds().blocks.contains(block.range.address)) continue;  // The device was reset meanwhile.
    block.pool = pool_holds().forget_held(block);
    block.event = nullptr;
    block.stream = {};
    pool_holds().hold(block);
  }
  return status;
}

void note_new_pool(const void* pool, bool has_limit) {
  const Lock lock(pool_holds().mutex);
  if (has_limit) pool_holds().limited_pools.insert(pool);
}

void forget_pool(HipCall& call, const void* pool) {
  if (const std::optional<KnownPool> known = pool_named(pool); known && known->usage.held() > 0) {
    const LastErrorKeeper last_error(call.runtime());
    release_pool_blocks(call, known->device.second);
    last_error.restore();
  }
  const auto alone = keep_pool_hold_out();
  const Lock lock(pool_holds().mutex);
  pool_holds().pools.erase(pool);
  pool_holds().limited_pools.erase(pool);
  // Another pool may get the handle, and must not be charged for these.
  for (auto& [address, block] : pool_holds().blocks) {
    if (block.pool == pool) block.pool = nullptr;
  }
}

void forget_all_pools(HipCall& call) {
  if (!pools_are_in_use()) return;
  PoolHolds& holds = pool_holds();
  const auto is_ours = [&](DeviceKey device) { return device.first == &call.runtime(); };
  std::vector<int32_t> devices;
  {
    const Lock lock(holds.mutex);
    for (const auto& [device, held] : holds.by_device) {
      if (is_ours(device)) devices.push_back(device.second);
    }
  }
  for (const int32_t device : devices) release_pool_blocks(call, device);
  // What a capture has kept from being released is dropped too, since its addresses may get a new owner.
  const auto alone = keep_pool_hold_out();
  const Lock lock(holds.mutex);
  std::erase_if(holds.blocks, [&](const auto& entry) { return is_ours(entry.second.device); });
  std::erase_if(holds.pools, [&](const auto& entry) { return is_ours(entry.second.device); });
  for (const int32_t device : devices) holds.by_device.at({&call.runtime(), device}).clear();
}

uint64_t taken_by_pool_hold(HipCall& call) {
  if (!pools_are_in_use()) return 0;
  const std::shared_lock pools_stay(pool_holds().handles);
  std::vector<const void*> pools;
  {
    const Lock lock(pool_holds().mutex);
    for (const auto& [handle, pool] : pool_holds().pools) {
      if (pool.device == DeviceKey{&call.runtime(), call.device()} && pool.usage.held() > 0) pools.push_back(handle);
    }
  }
  uint64_t taken = 0;
  for (const void* pool : pools) {
    const uint64_t real = real_attribute(call, pool, hip::PoolAttribute::kReserved);
    taken += real - std::min(real, shown_pool_attribute(call, pool, hip::PoolAttribute::kReserved).value_or(real));
  }
  return taken;
}

std::optional<uint64_t> shown_pool_attribute(HipCall& call, const void* pool, hip::PoolAttribute attribute) {
  using enum hip::PoolAttribute;
  const std::optional<KnownPool> known = pool_named(pool);
  if (!known || attribute < kReserved || attribute > kUsedPeak) return std::nullopt;
  const uint64_t real = real_attribute(call, pool, attribute);
  if (attribute == kReserved) return known->usage.reserved(real, real_attribute(call, pool, kReleaseThreshold));
  if (attribute == kReservedPeak) return known->usage.reserved_peak(real);
  return attribute == kUsed ? known->usage.used(real) : known->usage.used_peak(real);
}

void restart_pool_peaks(const void* pool) {
  const Lock lock(pool_holds().mutex);
  if (PoolUsage* usage = pool_holds().usage_of(pool)) usage->restart_peaks();
}

}  // namespace hipsentry
