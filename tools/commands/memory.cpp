// `memory`: who holds the GPU's memory, and what grows.
#include <fmt/format.h>
#include <unistd.h>

#include <thread>

#include "tools/analysis/report.h"
#include "tools/commands/commands.h"
#include "tools/json.h"
#include "tracer/base/bad_input.h"
#include "tracer/base/text.h"

namespace hipsentry {
namespace {

constexpr size_t kMostLines = 10;

struct Change {
  const MemoryLine* line;
  uint64_t before = 0;
  uint64_t after = 0;

  uint64_t size() const { return std::max(before, after) - std::min(before, after); }
};

Report read_memory(const std::string& path, std::optional<int32_t> rank) {
  Inputs inputs({path}, {.rank = rank});
  if (inputs.traces.empty()) throw BadInput(fmt::format("{} holds no trace", path));
  Report report = make_report(inputs, {.with_memory = true});
  const auto order = [](const ProcessReport& one) {
    return std::tuple(one.header().restart, one.header().rank, one.header().start);
  };
  std::sort(report.processes.begin(), report.processes.end(),
            [&](const auto& a, const auto& b) { return order(a) < order(b); });
  return report;
}

/// The same rank, or else the process that held the most.
const ProcessReport& counterpart(const ProcessReport& process, const Report& other) {
  const auto fit = [&](const ProcessReport& one) {
    return std::pair(one.header().rank == process.header().rank, one.memory.peak.held);
  };
  return *std::max_element(other.processes.begin(), other.processes.end(),
                           [&](const auto& a, const auto& b) { return fit(a) < fit(b); });
}

/// At the peaks, largest first.
std::vector<Change> changes_between(const MemoryReport& before, const MemoryReport& after) {
  std::map<std::string, Change> by_key;
  for (const MemoryLine& line : after.lines) by_key[line.key] = {&line, 0, line.peak.bytes};
  for (const MemoryLine& line : before.lines)
    by_key.try_emplace(line.key, Change{&line}).first->second.before = line.peak.bytes;
  std::vector<Change> changes;
  for (const auto& [key, change] : by_key) {
    if (change.size() > 0) changes.push_back(change);
  }
  std::stable_sort(changes.begin(), changes.end(),
                   [](const Change& a, const Change& b) { return a.size() > b.size(); });
  return changes;
}

std::string row(const std::string& bytes, const std::string& detail, const MemoryLine& line) {
  return fmt::format("  {:>10}  {:<20}  {}\n", bytes, detail, printable(line.text()));
}

std::string holders_text(std::string_view when, const MemoryReport& memory, bool at_peak) {
  const Holders& sums = at_peak ? memory.peak : memory.now;
  std::string text = fmt::format("{}, after {}: {} held", when, duration_text(sums.time), size_text(sums.held));
  if (sums.cached > 0)
    text += fmt::format(", and {} unused in the cache, in pieces of at most {}", size_text(sums.cached),
                        size_text(sums.largest_cached));
  text += "\n";
  std::vector<const MemoryLine*> lines = memory.ranked(at_peak ? bytes_at_peak : bytes_now);
  lines.resize(std::min(lines.size(), kMostLines));
  uint64_t rest = sums.held;
  for (const MemoryLine* line : lines) {
    const MemoryLine::Share share = at_peak ? line->peak : line->now;
    rest -= std::min(rest, share.bytes);
    text += row(size_text(share.bytes), count_text(share.count, line->tensors ? "tensor" : "block"), *line);
  }
  return rest == 0 ? text : text + fmt::format("  {:>10}  from other lines\n", size_text(rest));
}

std::string growth_text(const MemoryReport& memory) {
  std::vector<const MemoryLine*> lines = memory.ranked(bytes_grown);
  lines.resize(std::min(lines.size(), kMostLines));
  std::string text = lines.empty() ? "Nothing grows over the run.\n" : "Grown over the run:\n";
  for (const MemoryLine* line : lines)
    text += row("+" + size_text(line->growth),
                "to " + size_text(*std::max_element(line->lasting.begin(), line->lasting.end())), *line);
  return text;
}

std::string changes_text(const MemoryReport& before, const MemoryReport& after) {
  std::vector<Change> changes = changes_between(before, after);
  changes.resize(std::min(changes.size(), kMostLines));
  std::string text =
      fmt::format("At the peak: {}, against {}\n", size_text(after.peak.held), size_text(before.peak.held));
  for (const Change& change : changes)
    text += row((change.after > change.before ? "+" : "-") + size_text(change.size()),
                "from " + size_text(change.before), *change.line);
  return text;
}

Json place_json(const MemoryLine& line) {
  return {{"function", line.place.source.function},
          {"file", line.place.source.file},
          {"line", line.place.source.line},
          {"module", line.place.module},
          {"backward", line.backward},
          {"tensors", line.tensors}};
}

Json holders_json(const MemoryReport& memory, bool at_peak) {
  const Holders& sums = at_peak ? memory.peak : memory.now;
  Json lines = Json::array();
  for (const MemoryLine* line : memory.ranked(at_peak ? bytes_at_peak : bytes_now)) {
    const MemoryLine::Share share = at_peak ? line->peak : line->now;
    lines.emplace_back(place_json(*line)).update({{"bytes", share.bytes}, {"count", share.count}});
  }
  return {{"seq", sums.seq},
          {"time_ns", sums.time},
          {"bytes", sums.held},
          {"cached", sums.cached},
          {"largest_cached", sums.largest_cached},
          {"holders", lines}};
}

Json process_json(const ProcessReport& process, const ProcessReport* before) {
  const MemoryReport& memory = process.memory;
  Json json = {{"rank", or_null(process.header().rank)},
               {"pid", process.header().pid},
               {"running", process.is_running},
               {"now", holders_json(memory, false)},
               {"peak", holders_json(memory, true)},
               {"sample_times_ns", memory.sample_times},
               {"growing", Json::array()},
               {"changes", before != nullptr ? Json::array() : Json()}};
  for (const MemoryLine* line : memory.ranked(bytes_grown))
    json["growing"].emplace_back(place_json(*line)).update({{"bytes", line->growth}, {"samples", line->lasting}});
  for (const Change& change : before != nullptr ? changes_between(before->memory, memory) : std::vector<Change>())
    json["changes"]
        .emplace_back(place_json(*change.line))
        .update({{"bytes", change.after}, {"bytes_before", change.before}});
  return json;
}

std::string output_for(const Report& report, const std::optional<Report>& other, const MemoryArguments& arguments) {
  std::string text;
  Json processes = Json::array();
  for (const ProcessReport& process : report.processes) {
    const ProcessReport* before = other ? &counterpart(process, *other) : nullptr;
    processes.push_back(process_json(process, before));
    text += printable(fmt::format("{}: {}", process.name(), process.ending())) + "\n";
    text += before != nullptr ? changes_text(before->memory, process.memory)
                              : growth_text(process.memory) + holders_text("At the peak", process.memory, true) +
                                    holders_text(process.is_running ? "Now" : "At the end", process.memory, false);
  }
  for (const std::string& problem : report.problems) text += "warning: " + printable(problem) + "\n";
  return arguments.json ? json_text({{"processes", processes}, {"problems", report.problems}}, arguments.watch ? -1 : 2)
                        : text;
}

}  // namespace

int memory_command(const MemoryArguments& arguments) {
  const std::optional<Report> other =
      arguments.against.empty() ? std::nullopt : std::optional(read_memory(arguments.against, arguments.rank));
  const bool redraws = arguments.watch && !arguments.json && isatty(STDOUT_FILENO) != 0;
  for (;; std::this_thread::sleep_for(std::chrono::seconds(2))) {
    const Report report = read_memory(arguments.path, arguments.rank);
    fmt::print("{}{}", redraws ? "\x1b[H\x1b[2J" : "", output_for(report, other, arguments));
    const auto is_running = [](const ProcessReport& process) { return process.is_running; };
    if (!arguments.watch || std::fflush(stdout) != 0 ||
        std::none_of(report.processes.begin(), report.processes.end(), is_running))
      return kExitClean;
  }
}

}  // namespace hipsentry
