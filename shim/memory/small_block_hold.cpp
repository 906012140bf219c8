#include "shim/memory/small_block_hold.h"

#include <thread>

#include "shim/interpose/fork_shield.h"

namespace hipsentry {

SmallBlockHold::OnGpu* SmallBlockHold::find(GpuId gpu) {
  const auto found = gpus_.find(gpu);
  return found != gpus_.end() ? &found->second : nullptr;
}

void SmallBlockHold::note_allocation(const Gpu& gpu, std::optional<Range> in_chunk) {
  const HoldBudget budget = HoldBudget::on_gpu(options_, gpu.capacity);
  if (budget.bytes == 0) return;
  {
    const Lock lock(mutex_);
    if (find(gpu.id) == nullptr) gpus_.emplace(gpu.id, OnGpu{{budget, std::max(gpu.chunk, kPageSize)}});
    if (in_chunk) {
      ChunkUsage& chunks = find(gpu.id)->queue.chunks();
      const bool took_no_more = chunks.has_chunk_at(in_chunk->address);
      chunks.add_live(*in_chunk);
      if (took_no_more) return;
    }
  }
  check_free_memory(gpu.id);
}

std::optional<GpuId> SmallBlockHold::gpu_with_chunk_at(Address address) {
  const Lock lock(mutex_);
  for (auto& [id, gpu] : gpus_) {
    if (gpu.queue.chunks().has_chunk_at(address)) return id;
  }
  return std::nullopt;
}

bool SmallBlockHold::hold(Address address) {
  const std::optional<GpuId> id = gpu_with_chunk_at(address);
  if (!id) return false;
  // The runtime's own blocks are freed here too. Only the program's are held.
  const std::optional<FreedBlock> freed = log_.freed_at(address);
  const bool is_programs = freed && freed->block.range.address == address && freed->held_by == HeldBy::kRuntime;
  const Range range{address, round_up(is_programs ? freed->block.range.size : 1, kPageSize)};
  bool held = is_programs && !is_short_of_memory(*id);
  if (held) log_.record(HolderChange{address, HeldBy::kMemoryHold});
  {
    const Lock lock(mutex_);
    OnGpu* gpu = find(*id);
    if (gpu == nullptr) return false;
    gpu->queue.chunks().remove_live(range);
    held = held && range.size <= gpu->queue.budget().bytes;
    if (held) {
      blocks_.put({range, ManagedBlock::State::kHeldInChunk});
      gpu->queue.add_newest(range);
    }
  }
  release_until_room_for(*id, 0);
  return held;
}

void SmallBlockHold::release_until_room_for(GpuId id, uint64_t size) {
  for (;;) {
    std::optional<Range> oldest;
    {
      const Lock lock(mutex_);
      if (OnGpu* gpu = find(id)) oldest = gpu->queue.take_oldest_for(size);
      if (!oldest) return;
      blocks_.take(oldest->address);
      ++dequeued_;
    }
    log_.record(DriverFree{oldest->address});
    driver_.free_allocation(oldest->address);
    ++released_;
    addresses_.hold(oldest->address);
  }
}

void SmallBlockHold::release_all(GpuId gpu) {
  release_until_room_for(gpu, HoldQueue::kEverything);
  // Other threads may still be freeing some. The wait has an end, since in a forked child they never finish.
  const uint64_t dequeued = dequeued_;
  for (int waits = 0; released_ < dequeued && waits < 1000; ++waits)
    std::this_thread::sleep_for(std::chrono::microseconds(100));
}

void SmallBlockHold::end() {
  std::vector<GpuId> ids;
  {
    const Lock lock(mutex_);
    for (const auto& [id, gpu] : gpus_) ids.push_back(id);
  }
  for (const GpuId id : ids) release_all(id);
  const Lock lock(mutex_);
  gpus_.clear();
}

uint64_t SmallBlockHold::taken(GpuId id) {
  const Lock lock(mutex_);
  OnGpu* gpu = find(id);
  return gpu != nullptr ? gpu->queue.chunks().pinned() : 0;
}

std::optional<Capacity> SmallBlockHold::capacity_of(GpuId gpu) {
  std::optional<Capacity> capacity = driver_.capacity_of(gpu);
  if (capacity) capacity->free = std::min(capacity->free + taken(gpu), capacity->total);
  return capacity;
}

void SmallBlockHold::check_free_memory(GpuId id) {
  const std::optional<Capacity> capacity = driver_.capacity_of(id);
  {
    const Lock lock(mutex_);
    OnGpu* gpu = find(id);
    if (gpu == nullptr || !capacity) return;
    gpu->short_of_memory = capacity->free + gpu->queue.chunks().pinned() < gpu->queue.budget().least_free_memory();
    if (!gpu->short_of_memory) return;
  }
  release_all(id);
}

bool SmallBlockHold::is_short_of_memory(GpuId id) {
  const auto was_short = [&] {
    const Lock lock(mutex_);
    const OnGpu* gpu = find(id);
    return gpu != nullptr && gpu->short_of_memory;
  };
  if (!was_short()) return false;
  check_free_memory(id);  // Frees are not watched, so there may be more by now.
  return was_short();
}

}  // namespace hipsentry
