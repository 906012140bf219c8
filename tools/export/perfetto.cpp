#include <fmt/format.h>

#include <utility>

#include "tools/export/exporters.h"
#include "tools/json.h"
#include "tracer/checks/phrases.h"

namespace hipsentry {
namespace {

class PerfettoProcess {
 public:
  PerfettoProcess(const ProcessReport& process, size_t number, int64_t offset) : number_(number), offset_(offset) {
    name("process_name", 0, process.name());
    name("thread_name", 0, "findings");
    for (const Finding& finding : process.findings)
      instant(std::string(name_of(finding.kind)), finding.site, 0, {{"message", finding.message}});
    Replay replay(process.replay->trace);
    Inputs::run(replay, {.observe = [&](const Record& record) { observe(record, replay); }});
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

  void observe(const Record& record, const Replay& replay) {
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
            const auto [track, fresh] = tracks_.try_emplace(stream, tracks_.size() + 1);
            if (fresh) name("thread_name", track->second, Streams::describe(stream));
            const auto* launch = std::get_if<Launch>(&record.event);
            instant(work_text(replay.dictionary, record.site, launch != nullptr ? launch->kernel : KernelId{}),
                    record.site, track->second, {{"seq", record.site.seq}});
          }
        },
        record.event);
  }

  size_t number_;
  int64_t offset_;
  std::string lasting_;
  std::deque<std::string> recent_;
  std::map<int32_t, std::pair<uint64_t, uint64_t>> memory_;
  std::map<StreamId, size_t> tracks_;
};

}  // namespace

std::string perfetto_trace(const Report& report) {
  int64_t start = INT64_MAX;
  for (const ProcessReport& process : report.processes) start = std::min(start, process.header().start);
  std::string events;
  for (size_t i = 0; i < report.processes.size(); ++i) {
    events += PerfettoProcess(report.processes[i], i + 1, report.processes[i].header().start - start).text();
  }
  return "{\"traceEvents\":[\n" + events.erase(0, 1) + "]}\n";
}

}  // namespace hipsentry
