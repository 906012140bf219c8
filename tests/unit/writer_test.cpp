// The trace's files, with a helper working on them beside the writer.
#include <atomic>
#include <mutex>
#include <system_error>
#include <thread>

#include "tests/support/catch.h"
#include "tests/support/story.h"
#include "tracer/read/trace_reader.h"
#include "tracer/write/trace_writer.h"

namespace hipsentry::test {
namespace {

/// Runs each task again and again until the next comes, so that tasks are as early and as late as they can be.
class RestlessHelper {
 public:
  RestlessHelper() = default;
  RestlessHelper(const RestlessHelper&) = delete;
  RestlessHelper& operator=(const RestlessHelper&) = delete;
  ~RestlessHelper() {
    done_ = true;
    thread_.join();
  }

  void post(BackgroundTask task) {
    const std::lock_guard lock(mutex_);
    task_ = std::move(task);
    ++posted;
  }

  int posted = 0;

 private:
  BackgroundTask latest() {
    const std::lock_guard lock(mutex_);
    return task_;
  }

  std::mutex mutex_;
  BackgroundTask task_ = [] {};
  std::atomic<bool> done_ = false;
  std::thread thread_{[this] {
    for (; !done_; std::this_thread::yield()) latest()();
  }};
};

TEST_CASE("tasks on another thread lose no line, and leave no blanks") {
  constexpr uint64_t kLimit = 24 * kMiB;
  constexpr uint32_t kLines = 20'000;
  const Folder folder;
  {
    Story story;
    for (int id = 0; id < 61; ++id) story.dictionary.stacks.add({});
    RestlessHelper helper;
    TraceWriter writer(
        folder / "trace", {.process = "test"}, kLimit, story.dictionary, story.checker,
        [](const std::string& problem) { FAIL(problem); }, [&](BackgroundTask task) { helper.post(std::move(task)); });
    story.before_check = [&](const Record& record) { writer.write(record); };
    for (uint32_t line = 1; line <= kLines; ++line) {
      story.call(Label{std::to_string(line) + std::string(1500, '.')});
      if (line % 3001 == 0) writer.trim();
      if (line % 7001 == 0) helper.post(writer.sync_task());
    }
    writer.trim();
    CHECK(helper.posted > 10);
  }

  uintmax_t bytes = 0;
  for (const std::string& file : folder.files("trace")) {
    bytes += std::filesystem::file_size(file);
    CHECK(read_file(file).ends_with("}\n"));
  }
  CHECK(bytes <= kLimit);
  std::vector<std::string> problems;
  Replay replay(find_traces({folder / "trace"}, problems).at(0));
  uint32_t right = 0;
  replay.run({.observe = [&](const Record& record) {
    right += std::stoul(*std::get<Label>(record.event).text) == record.site.seq ? 1U : 0U;
  }});
  CHECK(replay.problems.empty());
  CHECK(replay.first_seq > 1);
  CHECK(right == kLines + 1 - replay.first_seq);
  CHECK(right > kLines / 2);
}

TEST_CASE("frequent events make the same files whichever way they are written") {
  const Folder folder;
  for (const std::string way : {"typed", "general"}) {
    Story story(history_for(kMiB));
    for (int id = 0; id < 61; ++id) story.dictionary.stacks.add({});
    TraceWriter writer(folder / way, {.process = "test"}, kMiB, story.dictionary, story.checker,
                       [](const std::string& problem) { FAIL(problem); });
    story.before_check = [&](const Record& record) {
      const auto* alloc = std::get_if<TensorAlloc>(&record.event);
      const auto* launch = std::get_if<Launch>(&record.event);
      if (way == "typed" && alloc != nullptr) return writer.write(record.site, record.caller, *alloc);
      if (way == "typed" && launch != nullptr) return writer.write(record.site, record.caller, *launch);
      writer.write(record);
    };
    for (uint64_t round = 0; round < 2000; ++round) {
      story.call(TensorAlloc{block_at(round), round});
      story.call(Launch{.args = std::vector<Argument>(round % 7, {1, block_at(round)})});
    }
    writer.trim();
  }
  const Words typed = folder.files("typed");
  const Words general = folder.files("general");
  REQUIRE(typed.size() == general.size());
  CHECK(typed.size() > 3);
  for (size_t i = 0; i < typed.size(); ++i) CHECK(read_file(typed[i]) == read_file(general[i]));
}

TEST_CASE("a nearly full segment ends after a short wait, so that its checkpoint has no unfinished work") {
  const bool long_waits = GENERATE(false, true);
  constexpr uint64_t kLimit = 8 * kMiB;
  const Folder folder;
  Story story(history_for(kLimit));
  for (int id = 0; id < 61; ++id) story.dictionary.stacks.add({});
  TraceWriter writer(folder / "trace", {.process = "test"}, kLimit, story.dictionary, story.checker,
                     [](const std::string& problem) { FAIL(problem); });
  story.before_check = [&](const Record& record) {
    const auto* launch = std::get_if<Launch>(&record.event);
    launch != nullptr ? writer.write(record.site, record.caller, *launch) : writer.write(record);
  };
  story.call(Alloc{block_at(0), kMiB});
  for (int step = 0; step < 250; ++step) {
    for (int count = 0; count < 100; ++count) story.call(Launch{.args = {{0, block_at(0)}}});
    story.begin(Sync{});
    story.delay += long_waits ? 50'000'000 : 0;
    story.begin(Return{story.seq});
  }
  writer.trim();

  const Words files = folder.files("trace");
  REQUIRE(files.size() > 4);
  const auto has_accesses = [](const std::string& file) {
    return read_file(file).find("state.access") != std::string::npos;
  };
  CHECK(std::any_of(files.begin(), files.end(), has_accesses) == long_waits);
  CHECK(std::filesystem::file_size(files.front()) > kMiB * 15 / 16);
  std::vector<std::string> problems;
  Replay replay(find_traces({folder / "trace"}, problems).at(0));
  uint64_t events = 0;
  replay.run({.observe = [&](const Record& /*record*/) { ++events; }});
  CHECK(replay.problems.empty());
  CHECK(events == story.seq);
}

TEST_CASE("a link that is planted where a file will go is not followed") {
  const Folder folder;
  put_file(folder / "precious", "untouched");
  std::filesystem::create_symlink(folder / "precious", folder / "to-a-file");
  std::filesystem::create_symlink(folder / "absent", folder / "to-nothing");
  std::filesystem::create_hard_link(folder / "precious", folder / "hard");
  for (const char* name : {"to-a-file", "to-nothing", "hard"})
    CHECK_THROWS_AS(MappedFile(folder / name, kMiB), std::system_error);
  CHECK(read_file(folder / "precious") == "untouched");
  CHECK_FALSE(std::filesystem::exists(folder / "absent"));
}

}  // namespace
}  // namespace hipsentry::test
