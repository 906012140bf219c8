// Random call sequences, judged by the checker and by a slow model that keeps every dependency as a set.
#include <random>
#include <set>

#include "tests/support/catch.h"
#include "tests/support/story.h"
#include "tracer/read/trace_reader.h"
#include "tracer/write/trace_writer.h"

namespace hipsentry::test {
namespace {

constexpr size_t kSlots = 9;
constexpr uint64_t kSlotSize = 2 * kMiB;
constexpr Address kReserved = block_at(100);

/// The null stream, the per-thread stream, two blocking streams and two non-blocking ones.
const std::vector<Handle> kStreams = {kNullStream,    kPerThreadStream, Handle{0x1000},
                                      Handle{0x2000}, Handle{0x3000},   Handle{0x4000}};
bool is_blocking(size_t stream) { return stream < 4; }

/// A slot is always a plain block, a pool block or a mapping, at an address of its own.
MemoryKind kind_of(size_t slot) {
  return std::array{MemoryKind::kDevice, MemoryKind::kPool, MemoryKind::kMapping}[slot % 3];
}
Address address_of(size_t slot) {
  return kind_of(slot) == MemoryKind::kMapping ? kReserved + (slot + 1) * 2 * kSlotSize : block_at(slot);
}

struct Step {
  enum Verb {
    kAllocate,
    kFree,
    kAllow,
    kLaunch,
    kFill,
    kOverfill,
    kRecord,
    kWait,
    kSyncStream,
    kSyncEvent,
    kSyncDevice,
    kVerbs
  };
  Verb verb;
  size_t slot;
  size_t stream;
  size_t event;
};

class Reference {
 public:
  /// The errors that the step is, or nothing if no program could make it.
  std::optional<Words> take(const Step& step) {
    Slot& slot = slots_[step.slot];
    const MemoryKind kind = kind_of(step.slot);
    switch (step.verb) {
      case Step::kAllocate:
        if (slot.live) return kind == MemoryKind::kMapping ? std::optional(Words{"vmm-misuse"}) : std::nullopt;
        slot = {.live = true, .ever = true, .allowed = kind != MemoryKind::kMapping};
        if (kind == MemoryKind::kPool) slot.allocation = {enqueue(step.stream)};
        return Words{};
      case Step::kFree:
        return free(step, slot, kind);
      case Step::kAllow:
        if (kind != MemoryKind::kMapping) return std::nullopt;
        slot.allowed = true;
        return slot.live ? Words{} : Words{"vmm-misuse"};
      case Step::kLaunch:
      case Step::kFill:
      case Step::kOverfill:
        return use(step, slot, kind);
      case Step::kRecord:
        enqueue(step.stream);
        events_[step.event] = behind_[step.stream];
        return Words{};
      case Step::kWait:
        enqueue(step.stream);
        add(behind_[step.stream], events_[step.event]);
        return Words{};
      case Step::kSyncStream:
        enqueue(step.stream);
        add(done_, behind_[step.stream]);
        return Words{};
      case Step::kSyncEvent:
        add(done_, events_[step.event]);
        return Words{};
      default:
        finish_all();
        return Words{};
    }
  }

 private:
  using Calls = std::set<int>;
  struct Slot {
    bool live = false;
    bool ever = false;
    bool allowed = false;
    Calls allocation;
    Calls uses;
    Calls fills;
  };

  static void add(Calls& to, const Calls& more) { to.insert(more.begin(), more.end()); }

  int enqueue(size_t stream) {
    for (size_t other = 0; other < kStreams.size(); ++other) {
      if (other != stream && is_blocking(stream) && is_blocking(other) && (stream == 0 || other == 0))
        add(behind_[stream], behind_[other]);
    }
    behind_[stream].insert(++calls_);
    return calls_;
  }

  void finish_all() {
    for (const Calls& calls : behind_) add(done_, calls);
  }

  Words race_unless_behind(size_t stream, const Calls& calls) const {
    const auto behind = [&](int call) { return done_.contains(call) || behind_[stream].contains(call); };
    return std::all_of(calls.begin(), calls.end(), behind) ? Words{} : Words{"stream-race"};
  }

  std::optional<Words> free(const Step& step, Slot& slot, MemoryKind kind) {
    if (!slot.ever) return std::nullopt;
    if (!std::exchange(slot.live, false)) return Words{kind == MemoryKind::kMapping ? "vmm-misuse" : "double-free"};
    if (kind == MemoryKind::kDevice) return finish_all(), Words{};
    const size_t stream = kind == MemoryKind::kPool ? step.stream : 0;
    enqueue(stream);
    add(slot.uses, slot.allocation);
    Words errors = race_unless_behind(stream, slot.uses);
    if (kind == MemoryKind::kMapping) add(done_, behind_[0]);
    return errors;
  }

  std::optional<Words> use(const Step& step, Slot& slot, MemoryKind kind) {
    if (!slot.ever) return std::nullopt;
    const int call = enqueue(step.stream);
    slot.uses.insert(call);
    if (!slot.live) return Words{kind == MemoryKind::kMapping ? "vmm-unmapped" : "use-after-free"};
    if (!slot.allowed) return Words{"vmm-no-access"};
    const Words overrun =
        step.verb != Step::kOverfill ? Words{} : Words{kind == MemoryKind::kMapping ? "vmm-unmapped" : "out-of-bounds"};
    Words early = race_unless_behind(step.stream, slot.allocation);
    if (step.verb == Step::kLaunch) return early;  // A kernel's race on live memory is only a warning.
    const Words with_fills = race_unless_behind(step.stream, slot.fills);
    slot.fills.insert(call);
    return overrun + (early.empty() ? with_fills : early);
  }

  std::array<Slot, kSlots> slots_;
  std::array<Calls, 6> behind_;
  std::array<Calls, 3> events_;
  Calls done_;
  int calls_ = 0;
};

Words perform(Story& story, const Step& step) {
  const Address address = address_of(step.slot);
  const MemoryKind kind = kind_of(step.slot);
  const Handle stream = kStreams[step.stream];
  const Handle event{0x100 + step.event};
  const auto on_stream = kind == MemoryKind::kPool ? std::optional(stream) : std::nullopt;
  switch (step.verb) {
    case Step::kAllocate:
      if (kind != MemoryKind::kMapping) return story.call(Alloc{address, kSlotSize, kind, on_stream});
      return story.call(VmmMap{address, kSlotSize, Handle{1}});
    case Step::kFree:
      return kind == MemoryKind::kMapping ? story.call(VmmUnmap{address, kSlotSize})
                                          : story.call(Free{address, on_stream});
    case Step::kAllow:
      return story.call(VmmAccess{address, kSlotSize, {{0, true, true}}});
    case Step::kLaunch:
      return story.launch({address + 64}, stream);
    case Step::kFill:
    case Step::kOverfill:
      return story.call(Fill{{address + 1, step.verb == Step::kFill ? kSlotSize - 1 : kSlotSize}, 0, stream, true});
    case Step::kRecord:
      return story.call(EventRecord{event, stream});
    case Step::kWait:
      return story.call(StreamWait{stream, event});
    case Step::kSyncStream:
      return story.call(Sync{Scope::kStream, stream, step.slot % 2 == 0});
    case Step::kSyncEvent:
      return story.call(Sync{Scope::kEvent, event, step.slot % 2 == 0});
    default:
      return story.call(Sync{Scope::kDevice});
  }
}

class Program {
 public:
  explicit Program(unsigned seed) : random_(seed) {}

  void start() {
    for (size_t i = 2; i < kStreams.size(); ++i) story.call(StreamCreate{kStreams[i], !is_blocking(i)});
    story.call(VmmReserve{kReserved, 32 * kSlotSize});
    story.call(VmmCreate{Handle{1}, kSlotSize});
  }

  /// Takes a step that the reference finds `wanted` in, or no error for "". False if no such step turns up.
  bool step(const std::string& wanted) {
    for (int attempt = 0; attempt < 300; ++attempt) {
      const Step step{static_cast<Step::Verb>(random_() % Step::kVerbs), random_() % kSlots,
                      random_() % kStreams.size(), random_() % 3};
      if (step.verb >= Step::kSyncStream && random_() % 4 != 0) continue;  // Waits would hide most races.
      Reference next = reference_;
      const std::optional<Words> expected = next.take(step);
      if (expected != (wanted.empty() ? Words{} : Words{wanted})) continue;
      reference_ = std::move(next);
      REQUIRE(perform(story, step) == *expected);
      return true;
    }
    return false;
  }

  Story story;

 private:
  std::mt19937 random_;
  Reference reference_;
};

TEST_CASE("valid calls give no error, and one planted fault gives exactly its finding") {
  const Words kinds = {"double-free",   "use-after-free", "out-of-bounds", "vmm-unmapped",
                       "vmm-no-access", "vmm-misuse",     "stream-race",   "stream-race"};
  std::map<std::string, int> planted;
  for (unsigned seed = 0; seed < 400; ++seed) {
    INFO("seed " << seed);
    Program program(seed);
    program.start();
    for (unsigned step = 0; step < 20 + seed % 50; ++step) REQUIRE(program.step(""));
    const std::string& kind = kinds[seed % kinds.size()];
    if (program.step(kind)) ++planted[kind];
  }
  for (const std::string& kind : kinds) CHECK(planted[kind] >= 15);
}

TEST_CASE("a replay from any checkpoint ends in the live run's state") {
  const auto state_of = [](Checker& checker) {
    std::multiset<std::string> lines;
    auto sink = [&](const auto& line) {
      Encoder encoder;
      encoder.line(line);
      lines.emplace(encoder.text());
    };
    checker.model().save(sink);
    for (const Finding& finding : checker.findings().all()) sink(finding);
    return lines;
  };
  const Folder folder;
  Program program(7);
  Story& story = program.story;
  for (int id = 0; id < 61; ++id) story.dictionary.stacks.add({});
  story.dictionary.kernels.add({.name = "kernel"});
  TraceWriter writer(folder / "trace", {.process = "test", .history = kDefaultHistory}, 2 * kMiB, story.dictionary,
                     story.checker, [](const std::string& problem) { FAIL(problem); });
  story.before_check = [&](const Record& record) { writer.write(record); };
  program.start();
  for (int step = 0; step < 300; ++step) {
    program.step(step % 40 == 39 ? "use-after-free" : "");
    for (int filler = 0; filler < 4; ++filler) story.call(Notice{std::string(800, 'x')});
  }

  std::vector<std::string> problems;
  Trace trace = find_traces({folder / "trace"}, problems).at(0);
  REQUIRE(trace.segments.size() > 3);
  for (; !trace.segments.empty(); trace.segments.erase(trace.segments.begin())) {
    Replay replay(trace);
    replay.run({});
    CHECK(replay.problems.empty());
    const auto replayed = state_of(replay.checker);
    const auto live = state_of(story.checker);
    Words differences;
    std::set_symmetric_difference(replayed.begin(), replayed.end(), live.begin(), live.end(),
                                  std::back_inserter(differences));
    REQUIRE(differences == Words{});
  }
}

}  // namespace
}  // namespace hipsentry::test
