#include <fmt/format.h>

#include <utility>

#include "tools/analysis/replaying.h"
#include "tools/export/exporters.h"
#include "tools/json.h"
#include "tracer/report/phrases.h"
#include "tracer/report/places.h"

namespace hipsentry {
namespace {

class PerfettoProcess {
 public:
  PerfettoProcess(const ProcessReport& process, Symbolizer& symbolizer, size_t number, int64_t offset)
      : symbolizer_(symbolizer), number_(number), offset_(offset) {
    name("process_name", 0, process.name());
    name("thread_name", 0, "findings");
    for (const Finding& finding : process.findings)
      instant(std::string(name_of(finding.kind)), finding.site, 0,
              {{"message", finding.message}, {"stack", frames_text(process.dictionary(), finding.use)}});
    const auto replay = open_replay(process.replay->trace);
    run_replay(*replay, {.observe = [&](const Record& record) { observe(record, *replay); }});
    for (const auto& [thread, site] : open_) add_call(thread, site, replay->checker.model().summary.last, *replay);
  }

  std::string text() const {
    std::string all = lasting_;
    for (const std::string& event : recent_) all += event;
    return all;
  }

 private:
  double microseconds(const Site& site) const {
    return static_cast<double>(offset_) + static_cast<double>(site.time) / 1000;
  }

  void name(const char* what, size_t track, const std::string& text) {
    lasting_ +=
        "," + json_text({{"ph", "M"}, {"name", what}, {"pid", number_}, {"tid", track}, {"args", {{"name", text}}}});
  }

  /// The viewer cannot open much more than this, so the oldest events go.
  void add(const Json& event, bool lasting) {
    constexpr size_t kMostEvents = 1 << 20;
    (lasting ? lasting_ : recent_.emplace_back()) += "," + json_text(event);
    if (recent_.size() > kMostEvents) recent_.pop_front();
  }

  void instant(const std::string& label, const Site& site, size_t track, const Json& details) {
    add({{"ph", "i"},
         {"s", "t"},
         {"name", label},
         {"ts", microseconds(site)},
         {"pid", number_},
         {"tid", track},
         {"args", details}},
        track == 0);
  }

  static std::string frames_text(const Dictionary& dictionary, StackId stack) {
    constexpr size_t kMostFrames = 6;
    std::string text;
    for (const Place& place : folded(places_of(dictionary, stack), kMostFrames))
      text += fmt::format("{}{} {}", text.empty() ? "" : "\n", place.short_function(), place.where());
    return text;
  }

  const std::string& stack_of(const Site& site, Replay& replay) {
    const auto [entry, fresh] = stacks_.try_emplace(site.stack);
    if (fresh) symbolizer_.resolve(replay.dictionary, site.stack);
    if (fresh) entry->second = frames_text(replay.dictionary, site.stack);
    return entry->second;
  }

  /// A call that may block, on the track of its thread.
  void add_call(uint32_t thread, const Site& start, const Site& end, Replay& replay) {
    const auto [track, fresh] = threads_.try_emplace(thread, threads_.size() + tracks_.size() + 1);
    if (fresh) name("thread_name", track->second, fmt::format("thread {}", thread));
    add({{"ph", "X"},
         {"name", start.api.text()},
         {"ts", microseconds(start)},
         {"dur", microseconds(end) - microseconds(start)},
         {"pid", number_},
         {"tid", track->second},
         {"args", {{"seq", start.seq}, {"stack", stack_of(start, replay)}}}},
        false);
  }

  void observe(const Record& record, Replay& replay) {
    const uint32_t thread = record.caller.tid;
    const auto& open_calls = replay.checker.model().open_calls;
    const auto open = open_calls.find(thread);
    if (const auto before = open_.find(thread);
        before != open_.end() && (open == open_calls.end() || open->second.site.seq != before->second.seq))
      add_call(thread, open_.extract(before).mapped(), record.site, replay);
    if (open != open_calls.end()) open_[thread] = open->second.site;
    for (const Device& device : replay.checker.model().summary.devices) {
      const std::pair now(device.used.now, device.redirected.now);
      if (std::exchange(memory_[device.index], now) == now) continue;
      add({{"ph", "C"},
           {"name", fmt::format("device {}", device.index)},
           {"ts", microseconds(record.site)},
           {"pid", number_},
           {"args", {{"bytes", now.first}, {"bytes in system RAM", now.second}}}},
          false);
    }
    std::visit(
        [&]<class E>(const E& event) {
          if constexpr (kIsAnyOf<E, Fill, Copy, Launch, Callback, GraphLaunch>) {
            const StreamId stream = Streams::id_of(record.caller, event.stream);
            const auto [track, fresh] = tracks_.try_emplace(stream, threads_.size() + tracks_.size() + 1);
            if (fresh) name("thread_name", track->second, stream_text(stream));
            const auto* launch = std::get_if<Launch>(&record.event);
            instant(work_text(replay.dictionary, record.site, launch != nullptr ? launch->kernel : KernelId{}),
                    record.site, track->second, {{"seq", record.site.seq}, {"stack", stack_of(record.site, replay)}});
          }
        },
        record.event);
  }

  Symbolizer& symbolizer_;
  size_t number_;
  int64_t offset_;
  std::string lasting_;
  std::deque<std::string> recent_;
  std::map<int32_t, std::pair<uint64_t, uint64_t>> memory_;
  std::map<StreamId, size_t> tracks_;
  std::map<uint32_t, size_t> threads_;
  std::map<uint32_t, Site> open_;
  std::map<StackId, std::string> stacks_;
};

}  // namespace

std::string perfetto_trace(const Report& report, Symbolizer& symbolizer) {
  int64_t start = INT64_MAX;
  for (const ProcessReport& process : report.processes) start = std::min(start, process.header().start);
  std::string events;
  for (size_t i = 0; i < report.processes.size(); ++i) {
    events +=
        PerfettoProcess(report.processes[i], symbolizer, i + 1, report.processes[i].header().start - start).text();
  }
  return "{\"traceEvents\":[\n" + events.erase(0, 1) + "]}\n";
}

}  // namespace hipsentry
