// The bookkeeping of the shim's holds.
#include <random>
#include <set>

#include "shim/memory/hold_queue.h"
#include "shim/memory/pool_usage.h"
#include "tests/support/catch.h"
#include "tests/support/story.h"

namespace hipsentry::test {
namespace {

constexpr uint64_t kChunk = 2 * kMiB;

TEST_CASE("the pinned chunks are those that have held blocks and no live ones") {
  std::mt19937 random(7);
  ChunkUsage usage(kChunk);
  std::vector<std::pair<Range, bool>> blocks;  // Each with whether it is held.
  Address next = block_at(0);
  for (int step = 0; step < 2000; ++step) {
    if (blocks.size() < 5 || random() % 3 == 0) {
      const Range block{next, 1 + random() % (random() % 4 == 0 ? 3 * kChunk : kChunk / 4)};
      next = block.end();
      usage.add_live(block);
      blocks.emplace_back(block, false);
    } else if (const auto one = blocks.begin() + static_cast<long>(random() % blocks.size()); one->second) {
      usage.remove_held(one->first);
      blocks.erase(one);
    } else if (random() % 4 == 0) {
      usage.remove_live(one->first);
      blocks.erase(one);
    } else {
      usage.remove_live(one->first);
      usage.add_held(one->first);
      one->second = true;
    }
    std::array<std::set<uint64_t>, 2> chunks_with;
    for (const auto& [block, held] : blocks) {
      for (uint64_t chunk = block.address.value / kChunk; chunk * kChunk < block.end().value; ++chunk)
        chunks_with[held ? 1 : 0].insert(chunk);
    }
    for (const uint64_t chunk : chunks_with[0]) chunks_with[1].erase(chunk);
    REQUIRE(usage.pinned() == chunks_with[1].size() * kChunk);
  }
}

TEST_CASE("a hold is full by its bytes, by its count, or by the chunks that it pins") {
  const auto blocks_until_full = [](uint64_t size, uint64_t step) {
    HoldQueue held({.bytes = 8 * kMiB, .blocks = 100}, kChunk);
    uint64_t count = 0;
    for (; held.has_room_for(size); ++count) held.add_newest({block_at(0) + count * step, size});
    held.add_oldest(held.take_oldest_for(size).value());
    CHECK(held.take_oldest_for(HoldQueue::kEverything).value().address == block_at(0));
    return count;
  };
  CHECK(blocks_until_full(kMiB, kMiB) == 8);
  CHECK(blocks_until_full(kPageSize, kPageSize) == 100);
  CHECK(blocks_until_full(kPageSize, kChunk) == 6);
}

TEST_CASE("the budget follows the GPU's size and the options") {
  CHECK(HoldBudget::on_gpu({}, 512 * kMiB).bytes == 16 * kMiB);
  CHECK(HoldBudget::on_gpu({}, 192 * 1024 * kMiB).bytes == 64 * kMiB);
  CHECK(HoldBudget::on_gpu({.hold_memory = 100 * kMiB}, 512 * kMiB).bytes == 100 * kMiB);
  CHECK(HoldBudget::on_gpu({.hold_addresses = 0, .hold_memory = kMiB}, 512 * kMiB).bytes == 0);
}

TEST_CASE("a pool's figures leave out what is held") {
  PoolUsage usage(32 * kMiB);
  for (int round = 0; round < 40; ++round) {
    usage.add_live(kMiB);
    usage.remove_live(kMiB);
    usage.add_held(kMiB);
  }
  CHECK(usage.used(40 * kMiB) == 0);
  CHECK(usage.used_peak(40 * kMiB) == kMiB);
  CHECK(usage.reserved_peak(64 * kMiB) == 32 * kMiB);
  CHECK(usage.reserved(64 * kMiB, 0) == 0);
  CHECK(usage.reserved(64 * kMiB, UINT64_MAX) == 32 * kMiB);
}

}  // namespace
}  // namespace hipsentry::test
