// Rules that are hard to reach through a runtime.
#include "tests/support/catch.h"
#include "tests/support/story.h"
#include "tracer/report/suppressions.h"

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
  story.call(HolderChange{block_at(0), HeldBy::kAddressHold});
  CHECK(story.call(copy) == kUseAfterFree);
  story.call(HolderChange{block_at(0), HeldBy::kNobody});
  CHECK(story.call(copy) == kNone);
}

TEST_CASE("a fault in the ordinary host memory of a copy is the runtime's, if the process has memory there") {
  const bool is_mapped = GENERATE(true, false);
  Story story;
  story.call(Alloc{block_at(0), kMiB});
  story.call(Copy{Operand{block_at(0), kMiB}, Operand{block_at(1), kMiB, true}, kNullStream, true});
  CHECK(story.call(Fault{.address = block_at(1) + kPageSize, .host_memory = is_mapped}) == Words{"gpu-fault"});
  CHECK(story.last().blame == (is_mapped ? Verdict::kRuntime : Verdict::kApplication));
  CHECK_THAT(story.last().message, contains(is_mapped ? "ordinary host memory" : "has no memory"));
}

TEST_CASE("when the runtime releases another thread's live block, what follows is its fault") {
  const bool releases_twice = GENERATE(true, false);
  Story story;
  const auto allocate_on = [&](uint32_t thread) {
    story.caller.tid = thread;
    story.begin(DriverAlloc{block_at(0), kMiB, true});
    story.call(Alloc{block_at(0), kMiB, MemoryKind::kHost});
  };
  allocate_on(1);
  story.begin(Free{block_at(0)});
  const uint64_t first_free = story.seq;
  story.begin(DriverFree{block_at(0)});
  allocate_on(2);
  story.caller.tid = 1;
  if (releases_twice) story.begin(DriverFree{block_at(0)});
  story.begin(Return{first_free});
  if (releases_twice) allocate_on(3);
  CHECK(story.call(Free{block_at(0)}) == kNone);
  CHECK(story.call(Free{block_at(0)}) == Words{"double-free"});
  CHECK(story.last().blame == (releases_twice ? Verdict::kRuntime : Verdict::kApplication));
}

TEST_CASE("an account of memory counts the blocks that were offered to other processes and then freed") {
  Story story;
  story.call(Alloc{block_at(0), 3 * kMiB});
  story.call(Share{block_at(0)});
  story.call(Free{block_at(0)});
  story.call(Alloc{.size = kMiB, .error = Error{2, Name("full"), Cause::kOutOfMemory}});
  CHECK_THAT(story.last().related.back().text, contains("3 MiB was offered to other processes"));
}

TEST_CASE("a bracket in a suppression stands for itself") {
  Dictionary dictionary;
  const FrameId frame = dictionary.frames.add({.sources = {{"load[abi:cxx11](int)", "a.cpp", 1}}});
  const Finding finding{.use = dictionary.stacks.add({.frames = {frame}})};
  CHECK(is_suppressed(finding, dictionary, {{.function = "load[abi:cxx11]"}}));
  CHECK_FALSE(is_suppressed(finding, dictionary, {{.function = "save[abi:cxx11]"}}));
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
  story.call(HolderChange{block_at(0), HeldBy::kPoolHeap});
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
    story.checker.drop_unknown_words(packed.kernel, packed.args);
    return story.call(packed);
  };
  CHECK(launch(block_at(5)) == kNone);
  CHECK(launch(block_at(0) + 8) == kUseAfterFree);
}

TEST_CASE("two numbers that read as a low address are no pointer, unless their type names one") {
  // An element size of 4, and below it a type's code with padding: seen in PyTorch's StoreWithCast<1>.
  constexpr Address kWord{0x4e2000006};
  constexpr Range kMemory{{0x4e2000000}, 2 * kMiB};
  const bool is_freed_block = GENERATE(true, false);  // Otherwise it is a hole in reserved addresses.
  const uint32_t leading = GENERATE(0U, 40U);         // Parameters that come before these.
  const auto is_reported = [&](uint32_t parameter) {
    Story story;
    story.dictionary.kernels.add(
        {.name = "_Z4cast" + std::string(leading, 'i') + "13StoreWithCastILi1EEPfSt5arrayIPcLm1EE"});
    if (is_freed_block) {
      story.call(Alloc{kMemory.address, kMemory.size});
      story.call(Free{kMemory.address});
    } else {
      story.call(VmmReserve{kMemory.address, kMemory.size});
    }
    Launch launch{.kernel = KernelId{1}, .args = {{leading + parameter, kWord, Passing::kPacked}}};
    story.checker.drop_unknown_words(launch.kernel, launch.args);
    return story.call(launch) != kNone;
  };
  CHECK_FALSE(is_reported(0));
  CHECK(is_reported(1));
  CHECK(is_reported(2));
}

TEST_CASE("a tensor that reaches into the new part of an expandable segment is counted once") {
  Story story;
  const Address start = block_at(0);
  story.call(VmmReserve{start, 64 * kMiB});
  const auto grow = [&](uint64_t part) {
    story.call(VmmCreate{Handle{part + 1}, 20 * kMiB});
    story.call(VmmMap{start + part * 20 * kMiB, 20 * kMiB, Handle{part + 1}});
  };
  grow(0);
  story.call(TensorAlloc{start, 10 * kMiB});
  story.call(TensorFree{start});
  grow(1);
  story.call(TensorAlloc{start, 30 * kMiB});
  const Holders holders = holders_in(story.checker.model(), {});
  REQUIRE(holders.largest.size() == 1);
  CHECK(holders.largest.front().bytes == 30 * kMiB);
  CHECK(story.checker.model().memory.level.now == 30 * kMiB);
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
  Model& model = story.checker.model();
  const auto needs_a_look = [&] { return model.graphs.find(executable)->clean_at != model.epoch; };
  CHECK(needs_a_look());
  story.call(GraphLaunch{executable, stream});
  story.launch({block_at(1)}, stream);
  CHECK_FALSE(needs_a_look());
  story.call(Free{block_at(1)});
  CHECK(needs_a_look());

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
