// Rules that are hard to reach through a runtime.
#include "tests/support/catch.h"
#include "tests/support/story.h"

namespace hipsentry::test {
namespace {

const Words kNone;
const Words kUseAfterFree = {"use-after-free"};

TEST_CASE("a free that the runtime refuses is undone") {
  Story story;
  story.call(Alloc{block_at(0), kMiB});
  story.call(Free{block_at(0)}, Error{900, Name("refused"), Cause::kBreaksCapture});
  CHECK(story.launch({block_at(0)}) == kNone);
  CHECK(story.call(Free{block_at(0)}) == kNone);
  CHECK(story.launch({block_at(0)}) == kUseAfterFree);
}

TEST_CASE("an operand that may be host memory is an error only while the range is kept") {
  Story story;
  const Copy copy{.dst = Operand{block_at(0), 64, true}};
  story.call(Alloc{block_at(0), kMiB});
  story.call(Free{block_at(0)});
  CHECK(story.call(copy) == kNone);
  story.call(Keep{block_at(0), Keeper::kAddressHold});
  CHECK(story.call(copy) == kUseAfterFree);
  story.call(Keep{block_at(0), Keeper::kNobody});
  CHECK(story.call(copy) == kNone);
}

TEST_CASE("the end of a live block is a legal argument, even where a freed block starts") {
  Story story;
  story.call(Alloc{block_at(0), kMiB});
  story.call(Alloc{block_at(0) + kMiB, kMiB});
  story.call(Free{block_at(0) + kMiB});
  const Address end = block_at(0) + kMiB;
  CHECK(story.launch({block_at(0), end}) == kNone);
  CHECK(story.call(Launch{.args = {{0, end, Passing::kPacked}}}) == kNone);
  CHECK(story.checker.model().summary.doubtful_ends == 2);
  CHECK(story.launch({end}) == kUseAfterFree);
  CHECK(story.launch({block_at(0), end + 4}) == kUseAfterFree);
}

TEST_CASE("a freed block in a pool's heap is no host memory until the heap is given up") {
  Story story;
  const Copy copy{.dst = Operand{block_at(0), 64, true}};
  story.call(Alloc{block_at(0), kMiB, MemoryKind::kPool});
  story.call(Free{block_at(0)});
  story.call(Keep{block_at(0), Keeper::kPoolHeap});
  story.call(DriverUnreserve{block_at(1), 32 * kMiB});
  CHECK(story.call(copy) == kUseAfterFree);
  story.call(DriverUnreserve{block_at(0), 32 * kMiB});
  CHECK(story.call(copy) == kNone);
}

TEST_CASE("the first sticky error is a finding by itself, and the failures after it are counted") {
  const Error sticky{700, Name("CUDA_ERROR_ILLEGAL_ADDRESS"), Cause::kGpuFailed};
  Story story;
  story.call(Alloc{block_at(0), kMiB});
  story.launch({block_at(0)});
  CHECK(story.call(Sync{}, sticky) == Words{"gpu-fault"});
  CHECK(story.last().related.back().role == "in-flight");
  CHECK(story.call(Alloc{.size = kMiB, .error = sticky}) == kNone);
  CHECK(story.call(Fill{.dst = Operand{{}, 64}}, sticky) == kNone);
  CHECK(story.call(Fault{.reason = "an illegal memory access was encountered", .no_address = true}) == kNone);
  CHECK(story.checker.findings().all().size() == 1);
  CHECK(story.checker.model().summary.gpu_failure->failed_calls == 3);

  // With a new context, the checks go on.
  story.call(Sync{});
  CHECK(story.call(Fill{.dst = Operand{{}, 64}}) == Words{"null-access"});
}

TEST_CASE("HIP's launch failure is sticky only from a call that waits") {
  const Error failure{719, Name("hipErrorLaunchFailure"), Cause::kLaunchFailed};
  Story story;
  CHECK(story.call(Launch{}, failure) == kNone);
  CHECK(story.call(Sync{}, failure) == Words{"gpu-fault"});
}

TEST_CASE("a new owner of part of a freed block leaves the rest freed") {
  Story story;
  story.call(Alloc{block_at(0), 3 * kMiB});
  story.call(Free{block_at(0)});
  story.call(DriverAlloc{block_at(0) + kMiB, kMiB});
  CHECK(story.launch({block_at(0)}) == kUseAfterFree);
  CHECK(story.launch({block_at(0) + kMiB}) == kNone);
  CHECK(story.launch({block_at(0) + 2 * kMiB}) == kUseAfterFree);
}

TEST_CASE("a size that wraps around is out of bounds") {
  Story story;
  story.call(Alloc{block_at(0), kMiB});
  CHECK(story.call(Fill{{block_at(0) + 8, UINT64_MAX}}) == Words{"out-of-bounds"});
}

TEST_CASE("a packed argument with one unknown word is only evidence") {
  Story story;
  story.call(Alloc{block_at(0), kMiB});
  story.call(Free{block_at(0)});
  const auto launch = [&](Address other) {
    Launch packed{.args = {{0, block_at(0), Passing::kPacked}, {0, other, Passing::kPacked}}};
    story.checker.sift(packed.args);
    return story.call(packed);
  };
  CHECK(launch(block_at(5)) == kNone);
  CHECK(launch(block_at(0) + 8) == kUseAfterFree);
}

TEST_CASE("a freed tensor is an error for later work only") {
  Story story;
  const Address first = block_at(0);
  const Address second = first + 512;
  story.call(Alloc{first, kMiB});
  story.call(TensorAlloc{first, 512});
  story.call(TensorAlloc{second, 512});
  CHECK(story.launch({second}) == kNone);
  CHECK(story.call(TensorFree{second}) == kNone);
  CHECK(story.launch({first, second}) == kNone);  // The first tensor's begin and end.
  CHECK(story.launch({second}) == kUseAfterFree);
  CHECK(story.last().segment->size == kMiB);
  story.call(TensorAlloc{second, 1024});
  CHECK(story.launch({second}) == kNone);
}

TEST_CASE("a segment that is replaced unseen takes all its tensors along") {
  Story story;
  story.call(Alloc{block_at(0), 2 * kMiB});
  story.call(TensorAlloc{block_at(0) + kMiB, 512});
  REQUIRE(story.checker.model().tensors.live().size() == 1);
  story.call(Alloc{block_at(0), 512});
  CHECK(story.checker.model().tensors.live().empty());
}

TEST_CASE("a graph's nodes are looked at again only after something was freed") {
  Story story;
  const Handle stream{0x10};
  const Handle executable{0x30};
  story.call(Alloc{block_at(0), kMiB});
  story.call(Alloc{block_at(1), kMiB});
  story.call(CaptureBegin{stream});
  story.launch({block_at(0)}, stream);
  story.call(CaptureEnd{stream, Handle{0x20}});
  story.call(GraphCopy{Handle{0x20}, executable, true, true});
  const auto last_look = [&] {
    story.call(GraphLaunch{executable, stream});
    const Uses& uses = story.checker.model().blocks.live_at(block_at(0))->uses;
    REQUIRE_FALSE(uses.empty());
    return uses.begin()->site.seq;
  };
  const uint64_t first = last_look();
  CHECK(last_look() == first);
  story.call(Free{block_at(1)});
  CHECK(last_look() > first);

  // A captured node's handle is not known, so an edit of it must not leave its old pointer behind.
  story.call(GraphNode{executable, Handle{0x99}, false, {.args = {{0, block_at(2)}}}});
  story.call(Free{block_at(0)});
  CHECK(story.call(GraphLaunch{executable, stream}) == kNone);
}

TEST_CASE("the model does not grow with streams and blocks that are gone") {
  Story story(16);
  for (uint64_t round = 1; round <= 2000; ++round) {
    const Handle stream{round << 8};
    story.call(StreamCreate{stream});
    story.call(Alloc{block_at(round), kMiB});
    story.launch({block_at(round)}, stream);
    story.launch({block_at(round)});
    story.call(StreamDestroy{stream});
    story.call(Free{block_at(round)});
  }
  const Model& model = story.checker.model();
  REQUIRE(model.streams.all().size() == 1);
  CHECK(model.streams.all().begin()->second.after.empty());
  CHECK(model.blocks.history().size() == 16);
}

TEST_CASE("a slow allocation is remembered") {
  Story story;
  for (const int64_t duration : {1'000'000, 1'200'000'000}) {
    story.checker.check({{++story.seq, 0}, story.caller, Enter{}});
    story.checker.check({{++story.seq, duration}, story.caller, Alloc{block_at(story.seq), kMiB}});
  }
  REQUIRE(story.checker.model().summary.slow_allocations.size() == 1);
  CHECK(story.checker.model().summary.slow_allocations[0].duration == 1'200'000'000);
}

}  // namespace
}  // namespace hipsentry::test
