#include <fmt/format.h>

#include <charconv>

#include "tools/analysis/history.h"
#include "tools/analysis/replaying.h"
#include "tools/commands/commands.h"
#include "tools/render/report_json.h"
#include "tracer/base/bad_input.h"
#include "tracer/base/text.h"
#include "tracer/report/finding_text.h"

namespace hipsentry {
namespace {

/// Takes the address as it gets copied out of a message: with or without 0x, and with the sentence's full stop.
Address parse_address(const std::string& given) {
  std::string_view text = given;
  while (!text.empty() && std::string_view(".,: ").find(text.back()) != std::string_view::npos) text.remove_suffix(1);
  while (text.starts_with(' ')) text.remove_prefix(1);
  if (text == "(nil)") return {};
  if (text.starts_with("0x") || text.starts_with("0X")) text.remove_prefix(2);
  Address address;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), address.value, 16);
  if (error != std::errc{} || rest != text.data() + text.size())
    throw BadInput(fmt::format("'{}' is not an address in hex, such as 0x7f0012345000", given));
  return address;
}

std::string history_text(const History& history, const Replay& replay, Address address, const TextStyle& style) {
  std::string text = printable(fmt::format("{}: at the end, {} is {}", process_name(replay.trace.header), hex(address),
                                           history.status().text)) +
                     "\n";
  if (history.dropped() > 0) text += fmt::format("  ({} left out)\n", count_text(history.dropped(), "earlier event"));
  for (const History::Entry& entry : history.entries()) {
    const std::string_view api = entry.site.api.text();
    text +=
        printable(fmt::format("  {:<14}  {}{}{}{}", fmt::format("#{}", entry.site.seq), api, api.empty() ? "" : ": ",
                              entry.text, entry.count > 1 ? fmt::format(" ({} times)", entry.count) : "")) +
        "\n";
    if (!entry.event.starts_with("driver_") || replay.checker.model().summary.api_calls == 0)
      text += stack_text(replay.dictionary, entry.site.stack, 3, style);
  }
  return text;
}

Json history_json(const History& history, const Replay& replay) {
  const History::Status status = history.status();
  Json events = Json::array();
  for (const History::Entry& entry : history.entries()) {
    events.push_back({{"seq", entry.site.seq},
                      {"time_ns", entry.site.time},
                      {"event", entry.event},
                      {"api", entry.site.api.text()},
                      {"text", entry.text},
                      {"count", entry.count},
                      {"range", entry.range ? range_json(*entry.range) : Json()},
                      {"stack", stack_json(replay.dictionary, entry.site.stack)}});
  }
  return {{"rank", or_null(replay.trace.header.rank)},
          {"pid", replay.trace.header.pid},
          {"state", status.state},
          {"text", status.text},
          {"block", status.block ? range_json(*status.block) : Json()},
          {"left_out", history.dropped()},
          {"history", events}};
}

}  // namespace

int explain_command(const ExplainArguments& arguments) {
  const Address address = parse_address(arguments.address);
  Inputs inputs({arguments.path});
  if (inputs.traces.empty()) throw BadInput(fmt::format("{} holds no trace", arguments.path));
  std::string text;
  Json processes = Json::array();
  for (const Trace& trace : inputs.traces) {
    const auto replay = open_replay(trace);
    History history(*replay, address);
    run_replay(*replay, {.observe = [&](const Record& record) { history.observe(record); }});
    inputs.problems.insert(inputs.problems.end(), replay->problems.begin(), replay->problems.end());
    if (history.entries().empty() && !history.status().block) continue;
    for (const History::Entry& entry : history.entries())
      inputs.symbolizer.resolve(replay->dictionary, entry.site.stack);
    text += history_text(history, *replay, address, {arguments.output.full_stacks});
    processes.push_back(history_json(history, *replay));
  }
  if (processes.empty()) text = fmt::format("Nothing in the trace covers {} or its page.\n", hex(address));
  for (const std::string& problem : inputs.problems) text += "warning: " + printable(problem) + "\n";
  fmt::print("{}",
             arguments.output.json
                 ? json_text({{"address", hex(address)}, {"processes", processes}, {"problems", inputs.problems}}, 2)
                 : text);
  return kExitClean;
}

}  // namespace hipsentry
