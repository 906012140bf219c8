// The block table, against a map of who owns each byte.
#include "tracer/model/block_table.h"

#include <map>
#include <random>

#include "tests/support/catch.h"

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

uint64_t id_of(const Block* block) { return block != nullptr ? block->alloc.seq : 0; }
uint64_t id_of(const FreedBlock* freed) { return freed != nullptr ? freed->block.alloc.seq : 0; }

void expect_same(BlockTable& table, const ByteMap& map) {
  size_t wrong = 0;
  uint64_t below = 0;
  for (Address at; at.value < map.owners.size(); at = at + 1) {
    if (map.live_at(at) != 0) below = map.live_at(at);
    wrong += id_of(table.live_at(at)) != map.live_at(at) || id_of(table.freed_at(at)) != map.freed_at(at) ? 1 : 0;
    wrong += at.value % 64 == 0 && id_of(table.live_below(at)) != below ? 1 : 0;
  }
  CHECK(wrong == 0);
  CHECK(table.live().size() == map.live.size());

  std::deque<uint64_t> history;
  size_t unowned = 0;
  for (const FreedBlock& freed : table.history()) {
    history.push_back(id_of(&freed));
    for (const Range& part : table.unowned_parts(freed)) unowned += part.size;
  }
  CHECK(history == map.history);
  CHECK(unowned == static_cast<size_t>(std::count_if(map.owners.begin(), map.owners.end(),
                                                     [&](uint64_t id) { return id != 0 && !map.live.contains(id); })));
}

TEST_CASE("the block table knows who owns each byte") {
  constexpr size_t kBytes = 4096;
  for (const size_t history : {1U, 7U, 300U}) {
    std::mt19937 random(static_cast<unsigned>(history));
    BlockTable table(history);
    ByteMap map(kBytes + 512, history);
    uint64_t sweep = 0;
    for (uint64_t id = 1; id <= 24'000; ++id) {
      // In turn: scattered blocks, blocks that fit where others were, rising addresses and falling ones.
      const uint64_t phase = id / 1500 % 4;
      Range range{{random() % kBytes}, 1 + random() % (id % 97 == 0 ? 500 : 6)};
      if (phase == 1) range = {{random() % 200 * 8}, 8};
      if (phase >= 2 && id % 3 != 0) range = {{(phase == 2 ? sweep += 2 : sweep -= 2) % kBytes}, 2};
      const Block* block = table.live_at(range.address);
      if (id % 13 == 0) {
        table.reuse(range);
        map.reuse(range);
      } else if (block == nullptr || id % 11 == 0) {
        table.add({.range = range, .alloc = {id}});
        map.add(range, id);
      } else if (id % 7 == 0) {
        map.forget(id_of(block));
        table.take(*block);
      } else {
        map.retire(id_of(block));
        table.retire(*block, {id}, {}, Keeper::kNobody);
      }
      if (id % 750 == 0) expect_same(table, map);
    }
  }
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
