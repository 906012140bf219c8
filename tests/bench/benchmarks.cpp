// The figures in docs/performance.md. Each benchmark compares like with like in one run, and reports counters.
#include <benchmark/benchmark.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <sstream>

#include "tests/support/bed.h"
#include "tests/support/story.h"
#include "tracer/write/trace_writer.h"

namespace hipsentry::test {
namespace {

using Stopwatch = std::chrono::steady_clock;

double seconds_since(Stopwatch::time_point start) {
  return std::chrono::duration<double>(Stopwatch::now() - start).count();
}

std::pair<double, double> measure(const Folder& folder, const Words& arguments, bool shimmed,
                                  const Environment& more = {}) {
  const std::string runtime = runtimes().back();
  const Environment gpu = on_simulated_gpu() + more + Environment{{"MEASURED_RUNTIME", runtime_library(runtime)}};
  Child child(folder, Words{kPrograms + "measure-" + runtime} + arguments, shimmed ? preloaded(gpu) : gpu);
  std::pair<double, double> figures;
  if (!(std::istringstream(child.wait(std::chrono::minutes(10)).out) >> figures.first >> figures.second))
    throw std::runtime_error("the worker failed");
  return figures;
}

/// A virtual machine's speed drifts from one process to the next, so each figure is the median of several rounds.
void report_medians(benchmark::State& state, const std::function<std::map<std::string, double>()>& round) {
  constexpr size_t kRounds = 7;
  std::map<std::string, std::vector<double>> figures;
  for ([[maybe_unused]] auto iteration : state) {
    for (size_t i = 0; i < kRounds; ++i) {
      for (const auto& [name, value] : round()) figures[name].push_back(value);
    }
  }
  for (auto& [name, values] : figures) {
    std::sort(values.begin(), values.end());
    state.counters[name] = values[values.size() / 2];
  }
}

void launch(benchmark::State& state) {
  report_medians(state, []() -> std::map<std::string, double> {
    const auto [plain, checked] = measure(Folder(), {"launch", "1000"}, true);
    const auto [plain_among_many, checked_among_many] = measure(Folder(), {"launch", "1000000"}, true);
    const double logged = measure(Folder(), {"launch", "1000"}, false, {{"AMD_LOG_LEVEL", "3"}}).first;
    const auto [bare, unrecorded] = measure(Folder(), {"launch", "1000"}, true, {{"HIPSENTRY_RECORD", "off"}});
    return {{"plain_ns", plain},
            {"record_off_over_plain", unrecorded / bare},
            {"shim_adds_ns", checked - plain},
            {"logging_adds_ns", logged - plain},
            {"among_a_million_ns", checked_among_many - plain_among_many}};
  });
  state.counters["logging_over_shim"] = state.counters["logging_adds_ns"] / state.counters["shim_adds_ns"];
  state.counters["million_live_over_thousand"] = state.counters["among_a_million_ns"] / state.counters["shim_adds_ns"];
}
BENCHMARK(launch)->Iterations(1)->Unit(benchmark::kSecond);

/// Tensors and launches as a training step has them, with the caches as cold as a framework leaves them.
void training_step(benchmark::State& state) {
  report_medians(state, []() -> std::map<std::string, double> {
    const Outcome outcome =
        execute(Folder(), {kCondaPython, SOURCE_DIR "/tests/programs/training_step.py", kPrograms, "30"},
                preloaded({{"LD_LIBRARY_PATH", kPrograms + "cuda"}, {"HIPSENTRY_HANG_TIMEOUT", "60s"}}));
    double plain = 0;
    double added = 0;
    if (!(std::istringstream(outcome.out) >> plain >> added)) throw std::runtime_error("the worker failed");
    return {{"other_work_ns", plain}, {"shim_adds_ns", added}, {"added_over_other_work", added / plain}};
  });
}
BENCHMARK(training_step)->Iterations(1)->Unit(benchmark::kSecond);

void redirect(benchmark::State& state) {
  report_medians(state, []() -> std::map<std::string, double> {
    const auto [host, redirected] = measure(Folder(), {"allocate", "65536"}, true, on_simulated_gpu("apu:512"));
    return {{"host_allocation_ns", host}, {"redirect_adds_ns", redirected - host}};
  });
}
BENCHMARK(redirect)->Iterations(1)->Unit(benchmark::kSecond);

/// Two ways to keep a small freed block from reuse, against none: the shim's hold, and giving each block pages of its
/// own, whose addresses can then be held.
void small_blocks(benchmark::State& state) {
  const std::map<std::string, Environment> ways = {
      {"not_held", {{"HIPSENTRY_HOLD_MEMORY", "0"}}},
      {"held", {}},
      {"own_pages", {{"HIPSENTRY_HOLD_MEMORY", "0"}, {"HSA_DISABLE_FRAGMENT_ALLOCATOR", "1"}}}};
  report_medians(state, [&] {
    std::map<std::string, double> figures;
    for (const auto& [way, settings] : ways) {
      std::tie(figures[way + "_ns"], figures[way + "_driver_calls"]) =
          measure(Folder(), {"churn", "65536"}, true, settings);
      if (way != "own_pages")
        figures[way + "_pool_ns"] = measure(Folder(), {"churn-pool", "65536"}, true, settings).first;
    }
    return figures;
  });
  for (const std::string way : {"held", "own_pages"})
    state.counters[way + "_over_not_held"] = state.counters[way + "_ns"] / state.counters["not_held_ns"];
  state.counters["pool_held_over_not_held"] = state.counters["held_pool_ns"] / state.counters["not_held_pool_ns"];
}
BENCHMARK(small_blocks)->Iterations(1)->Unit(benchmark::kSecond);

void start_without_gpu(benchmark::State& state) {
  constexpr int kStarts = 300;
  std::string preload = "LD_PRELOAD=" + kShim;
  std::string program = "/bin/true";
  for ([[maybe_unused]] auto iteration : state) {
    std::array<double, 2> seconds{};
    for (size_t i = 0; i < 2 * size_t{kStarts}; ++i) {
      std::array<char*, 2> words = {program.data(), nullptr};
      std::array<char*, 2> environment = {i % 2 == 1 ? preload.data() : nullptr, nullptr};
      const auto start = Stopwatch::now();
      pid_t child = 0;
      posix_spawn(&child, words[0], nullptr, nullptr, words.data(), environment.data());
      waitpid(child, nullptr, 0);
      seconds[i % 2] += seconds_since(start);
    }
    state.counters["plain_ms"] = seconds[0] * 1000 / kStarts;
    state.counters["shim_adds_ms"] = (seconds[1] - seconds[0]) * 1000 / kStarts;
  }
}
BENCHMARK(start_without_gpu)->Iterations(1)->Unit(benchmark::kSecond);

void memory_and_disk(benchmark::State& state) {
  constexpr double kBytesPerMebibyte = 1 << 20;
  for ([[maybe_unused]] auto iteration : state) {
    const Folder folder;
    const auto [early, late] = measure(folder, {"memory", "1000", "50000000", "12"}, true);
    const double plain = measure(Folder(), {"memory", "1000", "1000", "0"}, false).second;
    const Words many = {"memory", "1000000", "1000", "0"};
    const double added_among_many = measure(Folder(), many, true).second - measure(Folder(), many, false).second;
    state.counters["mib_after_5M_events"] = (early - plain) / 1024;
    state.counters["mib_after_50M_events"] = (late - plain) / 1024;
    const double added_among_few = measure(Folder(), {"memory", "1000", "1000", "0"}, true).second - plain;
    state.counters["bytes_per_live_block"] = (added_among_many - added_among_few) * 1024 / 1e6;
    const auto [before_limit, past_limit] = measure(Folder(), {"memory", "1000", "2000000", "21"}, true);
    state.counters["mib_after_200k_new_stacks"] = (before_limit - plain) / 1024;
    state.counters["mib_after_2M_new_stacks"] = (past_limit - plain) / 1024;
    for (const std::string& file : folder.files("trace")) {
      state.counters["disk_mib_of_256"] += static_cast<double>(std::filesystem::file_size(file)) / kBytesPerMebibyte;
    }
  }
}
BENCHMARK(memory_and_disk)->Iterations(1)->Unit(benchmark::kSecond);

/// A training step's mix: for every launch with three pointers, three tensors are made or dropped.
void write_training_trace(const std::string& folder, uint64_t events, const std::string& process = "training",
                          bool has_bug = false) {
  Story story;
  for (int id = 0; id < 61; ++id) story.dictionary.stacks.add({});
  story.dictionary.kernels.add({.name = "kernel"});
  TraceWriter writer(folder, {.process = process, .history = kDefaultHistory}, uint64_t{8} << 30, story.dictionary,
                     story.checker, [](const std::string& problem) { throw std::runtime_error(problem); });
  story.before_check = [&](const Record& record) { writer.write(record); };
  const auto tensor = [](uint64_t index) { return block_at(0) + index % 1000 * 4096; };
  story.call(Alloc{block_at(0), 16 * kMiB});
  for (uint64_t made = 0; story.seq < events; ++made) {
    story.call(TensorAlloc{tensor(made), 4096});
    if (made >= 500) story.call(TensorFree{tensor(made - 500)});
    if (made >= 2 && made % 3 != 0) story.launch({tensor(made), tensor(made - 1), tensor(made - 2)});
  }
  if (has_bug) {
    story.call(Free{block_at(0)});
    story.launch({tensor(0)});
  }
  story.call(Exit{});
  writer.trim();
}

void replay(benchmark::State& state) {
  const Folder folder;
  write_training_trace(folder / "short", 500'000);
  write_training_trace(folder / "long", 5'000'000);
  for (int rank = 0; rank < 8; ++rank) write_training_trace(folder / "ranks", 625'000, "rank" + std::to_string(rank));
  // A blank in front of each line leaves all of the reading to simdjson.
  execute(folder, {"sh", "-c", "cp -r short indented && sed -i 's/^/ /' indented/*"});
  sync();
  report_medians(state, [&] {
    std::map<std::string, double> figures;
    for (const std::string trace : {"short", "indented", "long", "ranks"}) {
      const auto start = Stopwatch::now();
      const Outcome outcome = execute(folder, {"time", "-f", "%M", kTool, "replay", trace});
      figures[trace + "_seconds"] = seconds_since(start);
      figures[trace + "_peak_mib"] = std::stod(outcome.err) / 1024;
    }
    return figures;
  });
  state.counters["events_per_second"] = 5e6 / state.counters["long_seconds"];
  state.counters["events_per_second_in_ranks"] = 5e6 / state.counters["ranks_seconds"];
  state.counters["simdjson_alone"] = state.counters["indented_seconds"] / state.counters["short_seconds"];
  state.counters["ten_times_the_events"] = state.counters["long_seconds"] / state.counters["short_seconds"];
}
BENCHMARK(replay)->Iterations(1)->Unit(benchmark::kSecond);

void large_inputs(benchmark::State& state) {
  const Folder folder;
  for (int rank = 0; rank < 80; ++rank) write_training_trace(folder / "ranks", 60'000, "rank" + std::to_string(rank));
  write_training_trace(folder / "long", 1'500'000, "training", true);
  const auto peak_mib = [&](const Words& arguments) {
    return std::stod(lines_of(execute(folder, Words{"time", "-f", "%M", kTool} + arguments).err).back()) / 1024;
  };
  for ([[maybe_unused]] auto iteration : state) {
    state.counters["report_80_ranks_mib"] = peak_mib({"report", "ranks"});
    state.counters["repro_mib"] = peak_mib({"repro", "long", "-o", "repro.cpp"});
  }
  for (const std::string& file : folder.files("long"))
    state.counters["repro_input_mib"] += static_cast<double>(std::filesystem::file_size(file) >> 20);
}
BENCHMARK(large_inputs)->Iterations(1)->Unit(benchmark::kSecond);

}  // namespace
}  // namespace hipsentry::test

BENCHMARK_MAIN();
