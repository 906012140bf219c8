// The tables that hooks read with no lock: where GPU memory may be, and which line made a node of the backward pass.
#include <random>
#include <thread>

#include "shim/record/known_addresses.h"
#include "shim/stacks/backward_node.h"
#include "shim/stacks/forward_lines.h"
#include "tests/support/catch.h"

namespace hipsentry::test {
namespace {

constexpr uint64_t kHeap = 0x7f00'0000'0000;

uint64_t key_of(uint64_t number) { return PointerHash{}(Address{kHeap + number * 592}.pointer()); }
StackId line_of(uint64_t number) {
  return StackId{static_cast<uint32_t>(number % (ForwardLines::kMostStacks - 1) + 1)};
}

void note_nodes(ForwardLines& lines, uint64_t first, uint64_t end) {
  for (uint64_t number = first; number < end; ++number) lines.put(key_of(number), line_of(number));
}

/// Each of the others must have no line, and never a wrong one.
uint64_t count_found(const ForwardLines& lines, uint64_t first, uint64_t end) {
  uint64_t right = 0;
  uint64_t wrong = 0;
  for (uint64_t number = first; number < end; ++number) {
    if (const std::optional<StackId> line = lines.find(key_of(number))) ++(line == line_of(number) ? right : wrong);
  }
  CHECK(wrong == 0);
  return right;
}

TEST_CASE("known addresses have every byte that was added") {
  std::mt19937_64 random(GENERATE(1U, 2U, 3U));
  KnownAddresses known;
  for (int count = 0; count < 200; ++count) {
    const Range range{{1 + random() % kHeap}, 1 + random() % (uint64_t{1} << random() % 32)};
    known.add(range);
    for (const Address address : {range.address, range.address + random() % range.size, range.end() - 1})
      REQUIRE((known.may_have(address) && address - known.bounds().address < known.bounds().size));
  }
}

TEST_CASE("known addresses leave out the gaps between blocks, until a reservation covers them") {
  constexpr uint64_t kGibibyte = 1 << 30;
  KnownAddresses known;
  known.add({{kHeap}, 0});
  CHECK(known.bounds().size == 0);
  known.add({{kHeap}, kGibibyte});
  known.add({{kHeap + 2 * kGibibyte}, 16});
  CHECK(known.bounds().size == 2 * kGibibyte + 16);
  CHECK_FALSE(known.may_have({kHeap + kGibibyte}));
  known.add({{kHeap / 2}, kHeap});
  CHECK(known.may_have({kHeap + kGibibyte}));
}

TEST_CASE("a node has the line of the last node of its type at its address") {
  const std::array<const void*, 2> types{};
  const void* node = types.data();
  RecentStacks<8> lines;
  CHECK_FALSE(lines.find(key_of_node(&node)));
  lines.put(key_of_node(&node), StackId{7});
  CHECK(lines.find(key_of_node(&node)) == StackId{7});
  node = &types[1];
  CHECK_FALSE(lines.find(key_of_node(&node)));
  lines.put(key_of_node(&node), StackId{8});
  node = types.data();
  lines.put(key_of_node(&node), StackId{9});
  CHECK(lines.find(key_of_node(&node)) == StackId{9});
}

TEST_CASE("a key that keeps coming back pushes out no others, and may have no stack") {
  RecentStacks<8> lines;
  CHECK_FALSE(lines.find(0));
  lines.put(key_of(1), line_of(1));
  for (int count = 0; count < 20; ++count) lines.put(0, StackId{});
  CHECK(lines.find(0) == StackId{});
  CHECK(lines.find(key_of(1)) == line_of(1));
}

TEST_CASE("the newest node has its line at once, and keeps it when the next comes") {
  ForwardLines lines;
  CHECK_FALSE(lines.find(key_of(1)));
  lines.open();
  const StackId highest{ForwardLines::kMostStacks - 1};
  for (const StackId line : {StackId{5}, highest, StackId{}}) {
    lines.put(key_of(1), line);
    CHECK(lines.find(key_of(1)) == line);
    lines.put(key_of(2), StackId{6});
    CHECK(lines.find(key_of(1)) == line);
    CHECK_FALSE(lines.find(key_of(3)));
  }
}

TEST_CASE("a large graph keeps its lines, whatever came before it") {
  constexpr uint64_t kEarlier = 300'000;
  constexpr uint64_t kGraph = 50'000;
  ForwardLines lines;
  lines.open();
  note_nodes(lines, 0, kEarlier + kGraph);
  CHECK(count_found(lines, kEarlier, kEarlier + kGraph) > kGraph * 99 / 100);
  CHECK(count_found(lines, 0, kGraph) < kGraph / 10);
}

TEST_CASE("the backward pass finds its lines while another thread notes more") {
  constexpr uint64_t kNodes = 1000;
  ForwardLines lines;
  lines.open();
  note_nodes(lines, 0, kNodes);
  std::thread forward([&] { note_nodes(lines, kNodes, 2 * kNodes); });
  CHECK(count_found(lines, 0, kNodes) == kNodes);
  count_found(lines, kNodes, 2 * kNodes);  // These may be missing yet, but never wrong.
  forward.join();
  CHECK(count_found(lines, 0, 2 * kNodes) == 2 * kNodes);
}

TEST_CASE("threads that note nodes at once never give one another's lines") {
  constexpr uint64_t kNodes = 20'000;
  ForwardLines lines;
  lines.open();
  std::thread other([&] { note_nodes(lines, kNodes, 2 * kNodes); });
  note_nodes(lines, 0, kNodes);
  other.join();
  CHECK(count_found(lines, 0, 2 * kNodes) > 2 * kNodes * 99 / 100);
}

}  // namespace
}  // namespace hipsentry::test
