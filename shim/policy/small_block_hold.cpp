#include "shim/policy/small_block_hold.h"

#include <map>
#include <thread>

#include "shim/policy/address_hold.h"
#include "shim/policy/held_blocks.h"
#include "shim/policy/sizes_by_address.h"
#include "shim/record/call.h"

namespace hipsentry {
namespace {

struct SmallBlock {
  Range range;
};

struct GpuHold {
  HeldBlocks<SmallBlock> blocks;
  bool short_of_memory = false;
};

struct SmallBlockHolds {
  std::mutex mutex;
  std::map<uint64_t, GpuHold> by_agent;
  SizesByAddress held_sizes;
  /// A thread takes a block from its hold under the lock, and frees it afterwards.
  std::atomic<uint64_t> taken = 0;
  std::atomic<uint64_t> released = 0;

  GpuHold* find(uint64_t agent) {
    const auto found = by_agent.find(agent);
    return found != by_agent.end() ? &found->second : nullptr;
  }
};

SmallBlockHolds& small_block_holds() { return immortal<SmallBlockHolds>(); }

/// Really frees the oldest blocks, until the rest fit the budget or, with `all`, until there are none.
void release_oldest(uint64_t agent, bool all) {
  SmallBlockHolds& holds = small_block_holds();
  for (;;) {
    Address oldest;
    {
      const Lock lock(holds.mutex);
      GpuHold* hold = holds.find(agent);
      if (hold == nullptr || hold->blocks.empty() || (!all && hold->blocks.has_room_for(0))) return;
      oldest = hold->blocks.take_oldest().range.address;
      holds.held_sizes.erase(oldest);
      ++holds.taken;
    }
    record_alone({}, DriverFree{oldest}, false);
    hsa::free_memory(oldest.pointer());
    ++holds.released;
    hold_address(oldest);
  }
}

void check_free_memory(uint64_t agent) {
  const std::optional<uint64_t> free = hsa::free_memory_of(agent);
  {
    const Lock lock(small_block_holds().mutex);
    GpuHold* hold = small_block_holds().find(agent);
    if (hold == nullptr || !free) return;
    hold->short_of_memory = *free + hold->blocks.chunks().pinned() < hold->blocks.budget().least_free_memory();
    if (!hold->short_of_memory) return;
  }
  release_small_blocks(agent);
}

/// The size of the program's block that HIP is giving back, or 0 if the address is not one's.
uint64_t size_of_freed_block(Recorder& recorder, Address address) {
  return recorder.inspect([&](Model& model) {
    const FreedBlock* freed = model.blocks.freed_at(address);
    const bool given_back =
        freed != nullptr && freed->block.range.address == address && freed->keeper == Keeper::kRuntime;
    return given_back ? freed->block.range.size : 0;
  });
}

std::optional<uint64_t> agent_with_chunk_at(Address address) {
  const Lock lock(small_block_holds().mutex);
  for (auto& [agent, hold] : small_block_holds().by_agent) {
    if (hold.blocks.chunks().has_chunk_at(address)) return agent;
  }
  return std::nullopt;
}

}  // namespace

void note_gpu_allocation(const hsa::Gpu& gpu, Range range, bool in_chunk) {
  const HoldBudget budget = HoldBudget::on_gpu(Call::options(), gpu.capacity);
  if (budget.bytes == 0) return;
  bool took_more = true;
  {
    const Lock lock(small_block_holds().mutex);
    GpuHold* hold = small_block_holds().find(gpu.agent);
    if (hold == nullptr)
      hold = &small_block_holds()
                  .by_agent.emplace(gpu.agent, GpuHold{{budget, std::max(gpu.chunk, kPageSize)}})
                  .first->second;
    if (in_chunk) {
      took_more = !hold->blocks.chunks().has_chunk_at(range.address);
      hold->blocks.chunks().add_live(range);
    }
  }
  if (took_more) check_free_memory(gpu.agent);
}

bool hold_small_block(Address address) {
  const std::optional<uint64_t> agent = agent_with_chunk_at(address);
  if (!agent) return false;
  Recorder* recorder = Recorder::attached();
  const uint64_t size = recorder != nullptr ? size_of_freed_block(*recorder, address) : 0;
  const Range range{address, round_up(std::max<uint64_t>(size, 1), kPageSize)};
  bool held = size != 0 && !is_short_of_memory(*agent);
  if (held) record_alone({}, Keep{address, Keeper::kMemoryHold}, false);
  {
    const Lock lock(small_block_holds().mutex);
    GpuHold* hold = small_block_holds().find(*agent);
    if (hold == nullptr) return false;
    held = held && range.size <= hold->blocks.budget().bytes;
    if (held) small_block_holds().held_sizes[address] = range.size;
    held ? hold->blocks.hold({range}) : hold->blocks.chunks().remove_live(range);
  }
  release_oldest(*agent, false);
  return held;
}

bool is_held_small_block(const void* pointer) {
  const Lock lock(small_block_holds().mutex);
  return lies_in_any(small_block_holds().held_sizes, {Address::of(pointer), 1});
}

void release_small_blocks(uint64_t agent) {
  release_oldest(agent, true);
  // Other threads may still be freeing some. The wait has an end, since in a forked child they never finish.
  const uint64_t taken = small_block_holds().taken;
  for (int waits = 0; small_blocks_released() < taken && waits < 1000; ++waits)
    std::this_thread::sleep_for(std::chrono::microseconds(100));
}

uint64_t small_blocks_released() { return small_block_holds().released; }

void end_small_block_hold() {
  std::vector<uint64_t> agents;
  {
    const Lock lock(small_block_holds().mutex);
    for (const auto& [agent, hold] : small_block_holds().by_agent) agents.push_back(agent);
  }
  for (const uint64_t agent : agents) release_small_blocks(agent);
  const Lock lock(small_block_holds().mutex);
  small_block_holds().by_agent.clear();
}

uint64_t taken_by_small_block_hold(uint64_t agent) {
  const Lock lock(small_block_holds().mutex);
  GpuHold* hold = small_block_holds().find(agent);
  return hold != nullptr ? hold->blocks.chunks().pinned() : 0;
}

bool is_short_of_memory(uint64_t agent) {
  const auto was_short = [&] {
    const Lock lock(small_block_holds().mutex);
    const GpuHold* hold = small_block_holds().find(agent);
    return hold != nullptr && hold->short_of_memory;
  };
  if (!was_short()) return false;
  check_free_memory(agent);  // Frees are not watched, so there may be more by now.
  return was_short();
}

}  // namespace hipsentry
