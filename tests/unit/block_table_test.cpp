// The block table and the tensor table, against a map of who owns each byte.
#include "tracer/model/block_table.h"

#include <map>
#include <random>

#include "tests/support/catch.h"
#include "tracer/model/tensor_table.h"

namespace hipsentry::test {
namespace {

/// Blocks are told apart by the sequence number of their allocation.
class ByteMap {
 public:
  ByteMap(size_t bytes, size_t history) : owners(bytes), history_limit_(history) {}

  void add(Range range, uint64_t id) {
    for (uint64_t at = range.address.value; at < range.end().value; ++at) {
      if (live.contains(owners[at])) forget(owners[at]);
      owners[at] = id;
    }
    live[id] = ranges_[id] = range;
  }

  void retire(uint64_t id) {
    live.erase(id);
    history.push_back(id);
    if (history.size() <= history_limit_) return;
    forget(history.front());
    history.pop_front();
  }

  void reuse(Range range) {
    for (uint64_t at = range.address.value; at < range.end().value; ++at) {
      if (!live.contains(owners[at])) owners[at] = 0;
    }
  }

  void forget(uint64_t id) {
    live.erase(id);
    for (uint64_t at = ranges_[id].address.value; at < ranges_[id].end().value; ++at) {
      if (owners[at] == id) owners[at] = 0;
    }
  }

  uint64_t live_at(Address address) const { return live.contains(owners[address.value]) ? owners[address.value] : 0; }
  uint64_t freed_at(Address address) const { return live_at(address) == 0 ? owners[address.value] : 0; }

  std::vector<uint64_t> owners;
  std::map<uint64_t, Range> live;
  std::deque<uint64_t> history;

 private:
  size_t history_limit_;
  std::map<uint64_t, Range> ranges_;
};

uint64_t id_of(const Block& block) { return block.alloc.seq; }
uint64_t id_of(const FreedBlock& freed) { return freed.block.alloc.seq; }

template <class Found>
uint64_t id_in(const Found& found) {
  return found ? id_of(*found) : 0;
}

template <class Table>
void expect_same(Table& table, const ByteMap& map) {
  size_t wrong = 0;
  for (Address at; at.value < map.owners.size(); at = at + 1) {
    wrong += id_in(table.live_at(at)) != map.live_at(at) || id_in(table.freed_at(at)) != map.freed_at(at) ? 1 : 0;
    wrong += table.knows(at) != (map.owners[at.value] != 0) ? 1 : 0;
  }
  CHECK(wrong == 0);
  CHECK(table.live().size() == map.live.size());

  std::deque<uint64_t> history;
  size_t unowned = 0;
  table.each_freed([&](const FreedBlock& freed, const std::vector<Range>& parts) {
    history.push_back(id_of(freed));
    for (const Range& part : parts) unowned += part.size;
  });
  CHECK(history == map.history);
  CHECK(table.history().size() == history.size());
  CHECK(unowned == static_cast<size_t>(std::count_if(map.owners.begin(), map.owners.end(),
                                                     [&](uint64_t id) { return id != 0 && !map.live.contains(id); })));
}

void expect_same_below(BlockTable& table, const ByteMap& map) {
  size_t wrong = 0;
  uint64_t below = 0;
  for (Address at; at.value < map.owners.size(); at = at + 1) {
    if (map.live_at(at) != 0) below = map.live_at(at);
    wrong += at.value % 64 == 0 && id_in(table.live_below(at)) != below ? 1 : 0;
  }
  CHECK(wrong == 0);
}

/// In turn: scattered ranges, ranges that fit where others were, rising addresses and falling ones.
class Ranges {
 public:
  static constexpr size_t kSpace = 4096 + 512;

  Ranges(size_t seed, Address lowest) : random_(static_cast<unsigned>(seed)), lowest_(lowest) {}

  Range next(uint64_t id) {
    constexpr size_t kStarts = 4096;
    const uint64_t phase = id / 1500 % 4;
    if (phase == 1) return {lowest_ + random_() % 200 * 8, id % 5 == 0 ? 8 + random_() % 4 * 8 : 8};
    if (phase >= 2 && id % 3 != 0) return {lowest_ + (phase == 2 ? sweep_ += 2 : sweep_ -= 2) % kStarts, 2};
    return {lowest_ + random_() % kStarts, 1 + random_() % (id % 97 == 0 ? 500 : 6)};
  }

 private:
  std::mt19937 random_;
  Address lowest_;
  uint64_t sweep_ = 0;
};

TEST_CASE("the block table knows who owns each byte") {
  for (const size_t history : {1U, 7U, 300U}) {
    Ranges ranges(history, {0});
    BlockTable table(history);
    ByteMap map(Ranges::kSpace, history);
    for (uint64_t id = 1; id <= 24'000; ++id) {
      const Range range = ranges.next(id);
      const Block* block = table.live_at(range.address);
      if (id % 13 == 0) {
        table.reuse(range);
        map.reuse(range);
      } else if (block == nullptr || id % 11 == 0) {
        table.add({.range = range, .alloc = {id}});
        map.add(range, id);
      } else if (id % 7 == 0) {
        map.forget(id_of(*block));
        table.take(*block);
      } else {
        map.retire(id_of(*block));
        table.retire(*block, {id}, {}, HeldBy::kNobody);
      }
      if (id % 750 != 0) continue;
      expect_same(table, map);
      expect_same_below(table, map);
    }
  }
}

TEST_CASE("the block table tells large blocks from those that take their place") {
  constexpr uint64_t kMiB = 1 << 20;
  constexpr Address kStart{64 * kMiB};
  BlockTable table(8);
  const Block& large = table.add({.range = {kStart, 6 * kMiB}, .alloc = {1}});
  table.add({.range = {kStart + 16384 * kMiB, 6 * kMiB}, .alloc = {2}});
  for (int round = 0; round < 2; ++round) {
    CHECK(id_in(table.live_at(kStart + 3 * kMiB)) == 1);
    CHECK(id_in(table.live_at(kStart + 16387 * kMiB)) == 2);
    CHECK(id_in(table.live_at(kStart + 2 * kMiB)) == 1);
  }
  table.retire(large, {3}, {}, HeldBy::kNobody);
  CHECK(id_in(table.freed_at(kStart + 3 * kMiB)) == 1);
  table.add({.range = {kStart + 3 * kMiB, 256}, .alloc = {4}});
  CHECK(id_in(table.live_at(kStart + 3 * kMiB)) == 4);
  CHECK(id_in(table.freed_at(kStart + 3 * kMiB + 256)) == 1);
}

TEST_CASE("the tensor table knows who owns each byte, also after a checkpoint") {
  for (const size_t history : {1U, 7U, 300U}) {
    Ranges ranges(history, {1});
    TensorTable table(history);
    ByteMap map(Ranges::kSpace, history);
    for (uint64_t id = 1; id <= 24'000; ++id) {
      const Range range = ranges.next(id);
      const std::optional<Block> tensor = table.live_at(range.address);
      if (id % 13 == 0) {
        table.forget(range);
        map.add(range, id);
        map.forget(id);
      } else if (!tensor || id % 11 == 0) {
        table.add(range, {id}, {});
        map.add(range, id);
      } else {
        table.retire(range.address, {id}, {});  // Only its start will do.
        table.retire(tensor->range.address, {id}, {});
        map.retire(id_of(*tensor));
      }
      if (id % 750 == 0) expect_same(table, map);
      if (id % 5000 != 0) continue;
      TensorTable restored(history);
      for (const Block& live : table.live()) restored.remember(live);
      table.each_freed([&](const FreedBlock& freed, const auto& parts) { restored.remember(freed, parts); });
      table = std::move(restored);
      expect_same(table, map);
    }
  }
}

TEST_CASE("the latest tensors at an address are known after their segment is gone") {
  TensorTable table(4);
  for (uint64_t id = 1; id <= 6; ++id) {
    const Address address{id == 5 ? 200U : 100U};
    table.add({address, 8}, {id}, {});
    table.retire(address, {id}, {});
  }
  table.forget({{100}, 200});
  CHECK_FALSE(table.knows({100}));
  const auto latest = [&](size_t most) {
    std::vector<uint64_t> ids;
    for (const FreedBlock& freed : table.latest_freed_in({{104}, 1}, most)) ids.push_back(id_of(freed));
    return ids;
  };
  CHECK(latest(2) == std::vector<uint64_t>{4, 6});
  CHECK(latest(9) == std::vector<uint64_t>{3, 4, 6});
}

TEST_CASE("the tensor table stands the ends of the address space") {
  constexpr Address kTop{UINT64_MAX};
  TensorTable table(4);
  table.retire({}, {1}, {});
  table.retire(kTop, {2}, {});
  table.remember(Block{.range = {{}, 16}, .alloc = {3}});
  table.add({kTop - 8, UINT64_MAX}, {4}, {});
  table.add({{1}, 8}, {5}, {});
  CHECK(table.history().empty());
  CHECK(table.live().size() == 2);
  CHECK(id_in(table.live_at(kTop - 1)) == 4);
  CHECK_FALSE(table.knows(kTop));
  CHECK_FALSE(table.knows({}));
  table.forget({{}, UINT64_MAX});
  CHECK(table.live().empty());
}

TEST_CASE("a block keeps one use for each stream") {
  Uses uses;
  CHECK(uses.empty());
  for (uint64_t seq = 1; seq <= 3; ++seq) uses.add() = {StreamId{seq}, {seq}};
  const Uses copy = uses;
  uses.resize(0);
  uses.add() = {StreamId{9}, {9}};
  REQUIRE(copy.size() == 3);
  CHECK(copy.begin()[0].site.seq + copy.begin()[2].site.seq == 4);
  REQUIRE(uses.size() == 1);
  CHECK(uses.begin()->site.seq == 9);
}

}  // namespace
}  // namespace hipsentry::test
