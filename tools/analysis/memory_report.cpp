#include "tools/analysis/memory_report.h"

#include <fmt/format.h>

#include <utility>

#include "tracer/report/holder_lines.h"

namespace hipsentry {
namespace {

/// A program frees much as it ends, so the last quarter counts with its highest sample.
uint64_t growth_of(const std::vector<uint64_t>& lasting) {
  const size_t count = lasting.size();
  if (count < 4) return 0;
  const uint64_t early = lasting[count / 4];
  const uint64_t middle = lasting[count / 2];
  const uint64_t late = *std::max_element(lasting.begin() + static_cast<ptrdiff_t>(count * 3 / 4), lasting.end());
  return early < middle && middle < late ? late - early : 0;
}

class Collector {
 public:
  Collector(Replay& replay, Symbolizer& symbolizer) : dictionary_(replay.dictionary), symbolizer_(symbolizer) {
    constexpr size_t kMostHolders = 1024;
    Model& model = replay.checker.model();
    report.now = holders_in(model, {.most = kMostHolders});
    report.peak = model.memory.peak.holders.held > report.now.held ? model.memory.peak.holders : report.now;
    for (const Holder& holder : std::exchange(report.now.largest, {})) add(line_of(holder).now, holder);
    for (const Holder& holder : std::exchange(report.peak.largest, {})) {
      add(line_of(holder).peak, holder);
      add_branch(holder);
    }
    const std::vector<MemorySample>& samples = model.memory.samples;
    for (size_t i = 0; i < samples.size(); ++i) {
      report.sample_times.push_back(samples[i].holders.time);
      for (const Holder& holder : samples[i].holders.largest) {
        std::vector<uint64_t>& lasting = line_of(holder).lasting;
        lasting.resize(samples.size());
        lasting[i] += holder.lasting;
      }
    }
    for (MemoryLine& line : report.lines) {
      line.lasting.resize(samples.size());
      line.growth = growth_of(line.lasting);
    }
  }

  MemoryReport report;

 private:
  static void add(MemoryLine::Share& share, const Holder& holder) {
    share = {share.bytes + holder.bytes, share.count + holder.count};
  }

  MemoryLine& line_of(const Holder& holder) {
    const StackId stack = holder.site.stack;
    symbolizer_.resolve(dictionary_, stack);
    const auto [entry, fresh] =
        index_.try_emplace(line_key(dictionary_, stack) + (holder.tensors ? ", tensors" : ""), report.lines.size());
    if (!fresh) return report.lines[entry->second];
    const std::vector<Place> innermost = folded(places_of(dictionary_, stack), 1);
    const Place place = own_line_of(dictionary_, stack).value_or(innermost.empty() ? Place{} : innermost.front());
    return report.lines.emplace_back(
        MemoryLine{entry->first, place, !dictionary_.stacks[stack].node.empty(), holder.tensors});
  }

  void add_branch(const Holder& holder) {
    constexpr size_t kDeepest = 16;
    MemoryReport::Branch& branch = report.branches.emplace_back(MemoryReport::Branch{.bytes = holder.bytes});
    for (const Place& place :
         folded(places_of(dictionary_, stack_with_own_line(dictionary_, holder.site.stack)), kDeepest))
      branch.frames.insert(branch.frames.begin(), fmt::format("{} {}", place.short_function(), place.where()));
    if (const std::string& node = dictionary_.stacks[holder.site.stack].node; !node.empty())
      branch.frames.push_back(node);
  }

  Dictionary& dictionary_;
  Symbolizer& symbolizer_;
  std::map<std::string, size_t> index_;
};

}  // namespace

std::string MemoryLine::text() const {
  const bool has_place = !place.module.empty() || !place.source.file.empty();
  return fmt::format("{}{}{}", place.short_function(), has_place ? "  " + place.where() : "",
                     backward ? ", in the backward pass" : "");
}

std::vector<const MemoryLine*> MemoryReport::ranked(uint64_t (*measure)(const MemoryLine&)) const {
  std::vector<const MemoryLine*> some;
  for (const MemoryLine& line : lines) {
    if (measure(line) > 0) some.push_back(&line);
  }
  std::stable_sort(some.begin(), some.end(),
                   [&](const MemoryLine* a, const MemoryLine* b) { return measure(*a) > measure(*b); });
  return some;
}

MemoryReport memory_report_of(Replay& replay, Symbolizer& symbolizer) { return Collector(replay, symbolizer).report; }

}  // namespace hipsentry
