// `events`: a process's last calls, as lines that people can read.
#include <fmt/format.h>

#include "tools/analysis/inputs.h"
#include "tools/analysis/replaying.h"
#include "tools/commands/commands.h"
#include "tools/render/event_text.h"
#include "tools/render/report_json.h"
#include "tracer/base/bad_input.h"
#include "tracer/base/text.h"
#include "tracer/report/holder_lines.h"

namespace hipsentry {
namespace {

struct LastCall {
  Record record;
  std::optional<Error> error;
  std::optional<int64_t> duration;
};

/// A call has its result with it.
std::deque<LastCall> last_calls_of(Replay& replay, size_t most) {
  std::deque<LastCall> calls;
  const auto observe = [&](const Record& record) {
    const auto* result = std::get_if<Return>(&record.event);
    if (result != nullptr && result->call != 0) {
      const auto call = std::partition_point(calls.begin(), calls.end(),
                                             [&](const LastCall& one) { return one.record.site.seq < result->call; });
      if (call == calls.end() || call->record.site.seq != result->call) return;
      call->error = result->error;
      call->duration = record.site.time - call->record.site.time;
    } else if (result != nullptr || is_worth_showing(record.event)) {
      calls.push_back({record, error_in(record.event)});
      if (calls.size() > most) calls.pop_front();
    }
  };
  run_replay(replay, {.observe = observe});
  return calls;
}

std::string title_of(const Record& record) {
  if (std::holds_alternative<TensorAlloc>(record.event)) return "new tensor";
  if (std::holds_alternative<TensorFree>(record.event)) return "drop tensor";
  return std::string(record.site.api.text().empty() ? tag_of(record.event) : record.site.api.text());
}

std::string result_text(const LastCall& call) {
  if (call.error) return fmt::format(", failed with {}", call.error->name.text());
  if (call.duration) return ", took " + duration_text(*call.duration);
  return awaits_return(call.record.event) ? ", has not returned" : "";
}

}  // namespace

int events_command(const EventsArguments& arguments) {
  Inputs inputs({arguments.path}, {.rank = arguments.rank});
  if (inputs.traces.empty()) throw BadInput(fmt::format("{} holds no trace", arguments.path));
  std::string text;
  Json processes = Json::array();
  for (const Trace& trace : inputs.traces) {
    const auto replay = open_replay(trace);
    Dictionary& dictionary = replay->dictionary;
    Json events = Json::array();
    text += printable(process_name(trace.header)) + "\n";
    for (const LastCall& call : last_calls_of(*replay, arguments.last)) {
      const Site& site = call.record.site;
      inputs.symbolizer.resolve(dictionary, site.stack);
      const std::string body = event_text(call.record, dictionary);
      const std::optional<Place> line = own_line_of(dictionary, site.stack);
      text += printable(fmt::format("  #{:<7} {:>10.6f} s  {}{}{}{}{}", site.seq, static_cast<double>(site.time) / 1e9,
                                    title_of(call.record), body.empty() ? "" : ": ", body, result_text(call),
                                    line ? fmt::format("  ({}, {})", line->short_function(), line->where()) : "")) +
              "\n";
      if (!arguments.json) continue;
      events.push_back({{"seq", site.seq},
                        {"time_ns", site.time},
                        {"tid", call.record.caller.tid},
                        {"event", tag_of(call.record.event)},
                        {"api", site.api.text()},
                        {"text", body},
                        {"error", call.error ? Json(call.error->name.text()) : Json()},
                        {"duration_ns", or_null(call.duration)},
                        {"stack", stack_json(dictionary, site.stack)}});
    }
    processes.push_back({{"rank", or_null(trace.header.rank)}, {"pid", trace.header.pid}, {"events", events}});
    inputs.problems.insert(inputs.problems.end(), replay->problems.begin(), replay->problems.end());
  }
  for (const std::string& problem : inputs.problems) text += "warning: " + printable(problem) + "\n";
  fmt::print("{}", arguments.json ? json_text({{"processes", processes}, {"problems", inputs.problems}}, 2) : text);
  return kExitClean;
}

}  // namespace hipsentry
