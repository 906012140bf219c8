#include "tools/render/report_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tracer/text.h"

namespace hipsentry {
namespace {

constexpr size_t kFramesShown = 3;

std::string row(std::string_view label, std::string_view text) {
  return fmt::format("  {:<14}  {}\n", label, printable(text));
}

/// Many ranks make the same mistake, which is worth reading once.
std::string findings_text(const Report& report, TextStyle style) {
  struct Entry {
    std::string text;
    std::vector<std::string> also_in;
  };
  std::vector<Entry> entries;
  std::map<std::string, std::pair<const ProcessReport*, size_t>> by_place;
  report.each_finding([&](const ProcessReport& process, const Finding& finding) {
    std::string place = fmt::format("{} {}", name_of(finding.kind), finding.site.api.text());
    for (const StackId stack : {finding.use, finding.free, finding.alloc})
      place += stack_text(process.dictionary(), stack, 0, {true});
    const auto [first, index] = by_place.try_emplace(place, &process, entries.size()).first->second;
    if (first == &process || finding.kind == Kind::kGpuFault) {
      entries.push_back({finding_text(finding, process.dictionary(), process.name(), style)});
    } else if (auto& others = entries[index].also_in; others.empty() || others.back() != process.name()) {
      others.push_back(process.name());
    }
  });
  std::string text;
  for (const Entry& entry : entries) {
    text += entry.text +
            (entry.also_in.empty() ? "" : row("also in", fmt::format("{}", fmt::join(entry.also_in, "; ")))) + "\n";
  }
  return text;
}

std::string process_summary(const ProcessReport& process, bool replayed, TextStyle style) {
  const Header& header = process.header();
  const Summary& summary = process.model().summary;
  const std::string where = header.logs.empty() ? fmt::format("{} on {}{}", base_name(header.program), header.host,
                                                              header.rank ? fmt::format(", pid {}", header.pid) : "")
                                                : fmt::format("from {}", fmt::join(header.logs, ", "));
  std::string text = printable(fmt::format("{} ({}): {}", process.name(), where, process.ending())) + "\n";
  for (const OpenCall& call : summary.exit_status ? std::vector<OpenCall>{} : process.open_calls()) {
    text += row("inside", fmt::format("{}, on thread {}", call.site.api.text(), call.caller.tid));
    text += stack_text(process.dictionary(), call.site.stack, kFramesShown, style);
  }
  for (const Device& device : summary.devices) {
    if (device.index >= 0 && (device.used.peak > 0 || device.redirected.peak > 0))
      text += row("memory", device_text(device));
  }
  for (const SlowAllocation& slow : summary.slow_allocations) {
    text += row("slow", fmt::format("a {} of {} took {}", slow.site.api.text(), size_text(slow.size),
                                    duration_text(slow.duration)));
    text += stack_text(process.dictionary(), slow.site.stack, 1, style);
  }
  for (const std::string& notice : summary.notices) text += row("note", notice);
  if (process.suppressed > 0) text += row("suppressed", count_text(process.suppressed, "finding"));
  if (replayed)
    text += row("replayed", fmt::format("{}, from number {}", count_text(process.replay->events, "event"),
                                        process.replay->first_seq));
  return text;
}

}  // namespace

std::string device_text(const Device& device) {
  std::string text = fmt::format("device {}{}{}: peak {}", device.index, device.info.name.empty() ? "" : ", ",
                                 device.info.name, size_text(device.used.peak));
  if (device.info.capacity > 0) text += " of " + size_text(device.info.capacity);
  if (device.redirected.peak > 0)
    text += fmt::format(", and {} in system RAM ({})", size_text(device.redirected.peak), device.info.reason);
  return text;
}

std::string report_text(const Report& report, TextStyle style) {
  std::string text = findings_text(report, style);
  for (const ProcessReport& process : report.processes) text += process_summary(process, report.replayed, style);
  for (const std::string& line : report.coverage()) text += line + "\n";
  for (const std::string& remark : report.remarks) text += "note: " + printable(remark) + "\n";
  for (const std::string& problem : report.problems) text += "warning: " + printable(problem) + "\n";
  return text + fmt::format("{}verdict: {}\n  {}\n", text.empty() ? "" : "\n", name_of(report.judgement.verdict),
                            printable(report.judgement.evidence));
}

}  // namespace hipsentry
