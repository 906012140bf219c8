// The rules for races and for tensors in graphs, where a story is plainer than a program.
#include "tests/support/catch.h"
#include "tests/support/story.h"

namespace hipsentry::test {
namespace {

constexpr Handle kHome{0x1000};
constexpr Handle kSide{0x2000};
constexpr Address kSegment = block_at(0);

class TwoStreams : public Story {
 public:
  explicit TwoStreams(const std::string& kernel = "kernel") {
    dictionary.kernels.add({.name = kernel});
    call(StreamCreate{kHome, true});
    call(StreamCreate{kSide, true});
    call(Alloc{kSegment, 8 * kMiB});
  }

  Words fill(Address address, uint64_t size, Handle stream) { return call(Fill{{address, size}, 0, stream, true}); }

  void wait(Handle waiter, Handle other) {
    call(EventRecord{Handle{1}, other});
    call(StreamWait{waiter, Handle{1}});
  }

  Words launch_with_word(Address word, Member member, Handle stream = kHome) {
    return call(Launch{.kernel = KernelId{1}, .stream = stream, .args = {{0, word, Passing::kWord, {}, member}}});
  }

  size_t warnings() const {
    const auto& all = checker.findings().all();
    return static_cast<size_t>(
        std::count_if(all.begin(), all.end(), [](const Finding& one) { return one.severity() == Severity::kWarning; }));
  }
};

TEST_CASE("a pipeline that works on one part of a buffer on each stream is silent") {
  for (const bool overlapping : {false, true}) {
    TwoStreams story;
    story.fill(kSegment, kMiB, kHome);
    story.launch({kSegment}, kHome);
    CHECK(story.fill(kSegment + kMiB - (overlapping ? 1 : 0), kMiB, kSide) ==
          (overlapping ? Words{"stream-race"} : Words{}));
    story.launch({kSegment}, kSide);  // With an offset in another argument.
    CHECK(story.warnings() == 0);
  }
}

TEST_CASE("a tensor's first kernel presumably writes it, and later ones may only read") {
  for (const bool waits : {false, true}) {
    TwoStreams story;
    story.call(TensorAlloc{kSegment, 512});
    story.launch({kSegment}, kSide);
    if (waits) story.wait(kHome, kSide);
    story.launch({kSegment}, kSide);
    CHECK(story.launch({kSegment}, kHome).empty());
    CHECK(story.warnings() == (waits ? 0 : 1));
  }
}

TEST_CASE("a tensor's memory may be reused once the new work is ordered, however late") {
  for (const bool waits : {false, true}) {
    TwoStreams story;
    story.call(TensorAlloc{kSegment, 4096});
    story.launch({kSegment}, kSide);
    story.call(TensorFree{kSegment});
    story.call(TensorAlloc{kSegment + 1024, 512});
    if (waits) story.wait(kHome, kSide);
    CHECK(story.launch({kSegment + 1024}, kHome) == (waits ? Words{} : Words{"stream-race"}));
  }
}

TEST_CASE("after a wait that cannot be followed, a stream's work races with nothing") {
  for (const bool waits : {false, true}) {
    TwoStreams story;
    if (waits) story.call(StreamWait{.stream = kSide});
    story.fill(kSegment, 64, kSide);
    CHECK(story.fill(kSegment, 64, kHome).empty() == waits);
  }
}

TEST_CASE("a race on memory that another process shares is only a warning") {
  TwoStreams story;
  story.call(Share{kSegment});
  story.fill(kSegment, 64, kSide);
  CHECK(story.fill(kSegment, 64, kHome).empty());
  CHECK(story.warnings() == 1);
}

TEST_CASE("a stale word in a struct is a warning where its place suggests a member") {
  const auto warnings_for = [](Member member) {
    TwoStreams story;
    story.call(Free{kSegment});
    CHECK(story.launch_with_word(kSegment + kMiB, member).empty());
    return story.warnings();
  };
  CHECK(warnings_for({.offset = 0, .struct_size = 4000}) == 1);
  CHECK(warnings_for({.offset = 24, .struct_size = 96}) == 1);
  CHECK(warnings_for({.offset = 320, .struct_size = 400, .counted = true}) == 1);
  CHECK(warnings_for({.offset = 320, .struct_size = 400}) == 0);
}

TEST_CASE("two numbers in a matrix kernel's struct are not taken for a low address") {
  const auto warnings_for = [](Address word) {
    TwoStreams story("sm90_xmma_fprop_implicit_gemm");
    story.call(Alloc{word.page(), 2 * kMiB});
    story.call(TensorAlloc{word, kMiB});
    story.call(TensorFree{word});
    CHECK(story.launch_with_word(word, {.offset = 800, .struct_size = 1700}).empty());
    return story.warnings();
  };
  CHECK(warnings_for({0x5'8000'0000}) == 0);  // A multiplier and a shift that divide by 64.
  CHECK(warnings_for({0x5'aaaa'aaab}) == 0);  // By 48.
  CHECK(warnings_for({0x4'0060'0000}) == 0);  // A stride and a count.
  CHECK(warnings_for({0x5'9a60'0000}) == 1);
  CHECK(warnings_for({0x7f05'8000'0000}) == 1);
}

TEST_CASE("a known kind of kernel tells its operands from the stale words before them") {
  const auto races = [](const std::string& kernel, uint16_t offset) {
    TwoStreams story(kernel);
    story.call(TensorAlloc{kSegment + kMiB, 512});
    story.call(TensorAlloc{kSegment + 2 * kMiB, 512});
    story.fill(kSegment + kMiB, 512, kSide);
    const std::vector<Argument> words = {{1, kSegment + kMiB, Passing::kWord, {}, Member{offset, 648}},
                                         {1, kSegment + 2 * kMiB, Passing::kWord, {}, Member{624, 648}}};
    CHECK(story.call(Launch{.kernel = KernelId{1}, .stream = kHome, .args = words}).empty());
    return story.warnings() == 1;
  };
  CHECK(races("_ZN2at6native18elementwise_kernelILi128E", 616));
  CHECK_FALSE(races("_ZN2at6native18elementwise_kernelILi128E", 600));
  CHECK_FALSE(races("_ZN2at6native24index_elementwise_kernelILi128E", 616));
  CHECK(races("_ZN2at6native13reduce_kernelILi512E", 584));
  CHECK_FALSE(races("_ZN2at6native13reduce_kernelILi512E", 576));
  CHECK(races("sm80_xmma_gemm_f32", 176));
  CHECK_FALSE(races("collective", 616));
}

TEST_CASE("a factor beside half of an old pointer is no pointer") {
  const auto warnings_for = [](Address word) {
    TwoStreams story("_ZN2at6native18elementwise_kernelILi128E");
    story.call(Alloc{word, 2 * kMiB});
    story.call(TensorAlloc{word, 512});
    story.call(TensorFree{word});
    story.call(Launch{.kernel = KernelId{1}, .args = {{1, word, Passing::kWord, {}, Member{640, 648}}}});
    return story.warnings();
  };
  CHECK(warnings_for({0x7fdabf800000}) == 0);  // -1.0f
  CHECK(warnings_for({0x7fdabfa00000}) == 1);
  CHECK(warnings_for({0x7fda3d800000}) == 1);  // 1/16
  CHECK(warnings_for({0x7fda3e000000}) == 0);  // 1/8
  CHECK(warnings_for({0x7fdac1000000}) == 0);  // -8
  CHECK(warnings_for({0x7fda41800000}) == 1);  // 16
}

TEST_CASE("a freed tensor just after another argument's is no end of a range to a layer norm") {
  for (const std::string kernel : {"sort", "_ZN2at6native12_GLOBAL__N_128vectorized_layer_norm_kernelIffEEv"}) {
    for (const bool freed : {false, true}) {
      TwoStreams story(kernel);
      story.call(TensorAlloc{kSegment, 512});
      story.call(TensorAlloc{kSegment + 512, 512});
      if (freed) story.call(TensorFree{kSegment + 512});
      CHECK(story.launch({kSegment, kSegment + 512}) ==
            (freed && kernel != "sort" ? Words{"use-after-free"} : Words{}));
    }
  }
}

TEST_CASE("a word of a matrix kernel's struct is judged without its place") {
  for (const std::string kernel : {"sm80_xmma_gemm_f32", "collective"}) {
    TwoStreams story(kernel);
    story.call(TensorAlloc{kSegment + kMiB, 512});
    story.call(TensorFree{kSegment + kMiB});
    story.call(Launch{.kernel = KernelId{1}, .args = {{0, kSegment + kMiB, Passing::kWord}}});
    CHECK(story.warnings() == (kernel == "collective" ? 0 : 1));
  }
}

TEST_CASE("an address past a workspace is innocent, unless the kernel follows all its pointers") {
  for (const std::string kernel : {"getrf_pivot", "triton_poi_fused_add"}) {
    TwoStreams story(kernel);
    story.call(TensorAlloc{kSegment, 8192});
    story.call(TensorFree{kSegment});
    story.call(TensorAlloc{kSegment, 512});
    CHECK(story.launch({kSegment, kSegment + 1280, kSegment + 2304}).empty() == (kernel == "getrf_pivot"));
  }
}

TEST_CASE("a node that is given a new tensor no longer names the old one") {
  for (const bool edited : {false, true}) {
    TwoStreams story;
    const Handle graph{0x10};
    const auto set_node = [&](Address tensor, bool added) {
      story.call(GraphNode{graph, Handle{0x20}, added, {.kernel = KernelId{1}, .args = {{0, tensor}}}});
    };
    story.call(TensorAlloc{kSegment, 512});
    set_node(kSegment, true);
    story.call(TensorFree{kSegment});
    story.call(TensorAlloc{kSegment, 512});
    if (edited) set_node(kSegment, false);
    CHECK(story.call(GraphLaunch{graph, kHome}) == (edited ? Words{} : Words{"use-after-free"}));
  }
}

/// A graph whose captured tensor has been dropped.
class DroppedInput : public TwoStreams {
 public:
  static constexpr Range kInput{kSegment + kMiB, 2 * kMiB};
  static constexpr StackId kInputsLine{100};

  DroppedInput() {
    call_from(kInputsLine, TensorAlloc{kInput.address, kInput.size});
    call(GraphNode{kGraph, Handle{0x20}, true, {.kernel = KernelId{1}, .args = {{0, kInput.address}}}});
    call(TensorFree{kInput.address});
  }

  Words call_from(StackId line, Event event) {
    stack = line;
    Words errors = call(std::move(event));
    stack.reset();
    return errors;
  }

  Words replay_from(const std::string& file) {
    const FrameId frame = dictionary.frames.add({.python = true, .sources = {{"run", file, 1}}});
    dictionary.stacks.put({.id = kReplaysLine, .frames = {frame}});
    return call_from(kReplaysLine, GraphLaunch{kGraph, kHome});
  }

  Words replay_by_hand() { return replay_from("train.py"); }
  Words replay_compiled() { return replay_from("torch/_inductor/cudagraph_trees.py"); }

 private:
  static constexpr Handle kGraph{0x10};
  static constexpr StackId kReplaysLine{101};
};

TEST_CASE("torch.compile may replay a graph on each new input that has the old one's place") {
  constexpr Range kInput = DroppedInput::kInput;
  DroppedInput story;
  for (const uint64_t size : {kInput.size, kInput.size + kMiB, kInput.size}) {
    story.call(TensorAlloc{kInput.address, size});
    CHECK(story.replay_compiled().empty());
    story.call(TensorFree{kInput.address});
  }
  CHECK(story.warnings() == 0);
  CHECK(story.replay_compiled() == Words{"use-after-free"});
}

TEST_CASE("a new input of a compiled graph is checked for races") {
  constexpr Range kInput = DroppedInput::kInput;
  for (const bool waits : {false, true}) {
    DroppedInput story;
    story.call(TensorAlloc{kInput.address, kInput.size});
    story.fill(kInput.address, kInput.size, kSide);
    if (waits) story.wait(kHome, kSide);
    story.replay_compiled();
    CHECK(story.warnings() == (waits ? 0 : 1));
  }
}

TEST_CASE("a replay on a tensor that the program may have meant is only a warning") {
  constexpr Range kInput = DroppedInput::kInput;
  constexpr Range kSmall{kInput.address, 512};
  constexpr Range kAround{kSegment, 4 * kMiB};
  constexpr StackId kOtherLine{102};
  struct Case {
    Range owner;
    StackId line;
    bool compiled;
    Severity severity;
  };
  for (const Case& one :
       {Case{kInput, DroppedInput::kInputsLine, false, Severity::kWarning},
        Case{kInput, kOtherLine, false, Severity::kError},
        Case{kSmall, DroppedInput::kInputsLine, false, Severity::kError},
        Case{kSmall, kOtherLine, true, Severity::kWarning}, Case{kAround, kOtherLine, true, Severity::kWarning}}) {
    DroppedInput story;
    story.call_from(one.line, TensorAlloc{one.owner.address, one.owner.size});
    one.compiled ? story.replay_compiled() : story.replay_by_hand();
    REQUIRE(story.checker.findings().all().size() == 1);
    CHECK(story.last().kind == Kind::kUseAfterFree);
    CHECK(story.last().severity() == one.severity);
  }
}

TEST_CASE("a chain of many streams keeps its order in clocks of a bounded size") {
  TwoStreams story;
  Handle previous = kHome;
  story.fill(kSegment, 64, previous);
  for (uint64_t index = 0; index < 300; ++index) {
    const Handle stream{0x10000 + index * 16};
    story.call(StreamCreate{stream, true});
    story.wait(stream, std::exchange(previous, stream));
    REQUIRE(story.fill(kSegment, 64, stream).empty());
  }
  for (const auto& [id, stream] : story.checker.model().streams.all()) REQUIRE(stream.after.size() <= 65);
  CHECK(story.fill(kSegment, 64, kSide) == Words{"stream-race"});
}

}  // namespace
}  // namespace hipsentry::test
