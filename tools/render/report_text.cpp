#include "tools/render/report_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tools/render/source_lines.h"
#include "tracer/base/text.h"

namespace hipsentry {
namespace {

constexpr size_t kFramesShown = 3;

std::string row(std::string_view label, std::string_view text) {
  return fmt::format("  {:<14}  {}\n", label, printable(text));
}

/// The others are counted. A log has so little that its failed calls matter.
bool is_shown(const ProcessReport& process, const Finding& finding, const ReportStyle& style) {
  return style.notes || finding.is_named_in(style.fail_on) || finding.severity() != Severity::kNote ||
         (finding.kind == Kind::kKnownBug && process.judgement.verdict != Verdict::kClean) ||
         (finding.kind == Kind::kApiError && !process.header().logs.empty());
}

std::string notes_count(const Report& report, const ReportStyle& style) {
  std::map<std::string_view, size_t> by_kind;
  size_t count = 0;
  report.each_finding([&](const ProcessReport& process, const Finding& finding) {
    if (is_shown(process, finding, style)) return;
    ++by_kind[name_of(finding.kind)];
    ++count;
  });
  std::vector<std::string> parts;
  parts.reserve(by_kind.size());
  for (const auto& [kind, times] : by_kind) parts.push_back(fmt::format("{} {}", times, kind));
  return count == 0 ? ""
                    : fmt::format("{} ({}); --notes shows them.", count_text(count, "note"), fmt::join(parts, ", "));
}

std::string findings_text(const Report& report, const ReportStyle& style) {
  std::string text;
  for (const FoldedFinding& entry : fold_findings(report)) {
    if (!is_shown(*entry.process, *entry.finding, style)) continue;
    TextStyle with_source = style.text;
    with_source.source_line = [start = entry.process->header().start](const Source& source) {
      return read_source_line(source, start);
    };
    text += folded_text(entry, with_source) + "\n";
  }
  return text;
}

uint64_t peak_of(const ProcessReport* process) {
  uint64_t peak = 0;
  for (const Device& device : process->model().summary.devices) peak += device.used.peak + device.redirected.peak;
  return peak;
}

/// Of several processes, the one that took the most memory speaks for them.
std::string process_summary(const std::vector<const ProcessReport*>& group, bool replayed, bool is_brief,
                            const TextStyle& style) {
  const auto by_peak = [](const ProcessReport* a, const ProcessReport* b) { return peak_of(a) < peak_of(b); };
  const ProcessReport& process = **std::max_element(group.begin(), group.end(), by_peak);
  const Header& header = process.header();
  const Summary& summary = process.model().summary;
  std::set<std::string> hosts;
  std::set<std::string> logs;
  for (const ProcessReport* one : group) {
    hosts.insert(one->header().host);
    logs.insert(one->header().logs.begin(), one->header().logs.end());
  }
  const std::string where =
      !logs.empty() ? fmt::format("from {}", fmt::join(logs, ", "))
                    : fmt::format("{} on {}{}", base_name(header.program),
                                  hosts.size() == 1 ? header.host : count_text(hosts.size(), "host"),
                                  header.rank && group.size() == 1 ? fmt::format(", pid {}", header.pid) : "");
  std::string text = printable(fmt::format("{} ({}): {}{}", names_text(group), where,
                                           process.ended_first ? "was the first to end; " : "", process.ending())) +
                     "\n";
  for (const OpenCall& call : summary.exit_status ? std::vector<OpenCall>{} : process.open_calls()) {
    text += row("inside", fmt::format("{}, on thread {}", call.site.api.text(), call.caller.tid));
    text += stack_text(process.dictionary(), call.site.stack, kFramesShown, style);
  }
  if (const Crash* crash = process.crash()) {
    const Signal& signal = crash->signal;
    text +=
        row("signal",
            std::string(signal.name.text()) +
                (signal.address ? fmt::format(", for a {} at {}", signal.write ? "write" : "read", hex(*signal.address))
                                : ""));
    text += stack_text(process.dictionary(), crash->site.stack, 2 * kFramesShown, style);
  }
  std::vector<std::string> devices;
  for (const Device& device : summary.devices) {
    if (device.index >= 0 && (device.used.peak > 0 || device.redirected.peak > 0))
      devices.push_back(device_text(device));
  }
  if (is_brief && devices.size() > 1) devices = {fmt::format("{}", fmt::join(devices, "; "))};
  for (const std::string& device : devices)
    text += row("memory", group.size() > 1 ? fmt::format("{}, in {}", device, process.name()) : device);
  for (const SlowAllocation& slow : is_brief ? std::vector<SlowAllocation>() : summary.slow_allocations) {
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

std::string environment_text(const Report& report, bool is_brief) {
  std::string text;
  for (const auto& [label, value] : environment_of(report))
    text += is_brief ? (text.empty() ? " " : "; ") + printable(value) : row(label, value);
  return text.empty() ? "" : is_brief ? "environment:" + text + "\n" : "environment\n" + text;
}

/// The first two sentences of the coverage say what was checked, and the others what was not.
std::string coverage_text(const Report& report, bool is_brief, const std::string& notes) {
  const std::vector<std::string> lines = report.coverage();
  std::string text;
  if (is_brief && lines.size() > 2) {
    return fmt::format("{} {}\nSome races and accesses inside kernels are not seen; --notes says which.{}\n", lines[0],
                       lines[1], notes.empty() ? "" : " " + notes);
  }
  for (const std::string& line : lines) text += line + "\n";
  return notes.empty() ? text : text + notes + "\n";
}

}  // namespace

std::string folded_text(const FoldedFinding& entry, const TextStyle& style) {
  std::string text = finding_text(*entry.finding, entry.process->dictionary(), entry.process->name(), style);
  for (const Finding* fault : entry.confirmations) text += row("then", "gpu-fault: " + fault->message);
  return entry.also_in.empty() ? text : text + row("also in", names_text(entry.also_in));
}

std::string device_text(const Device& device) {
  std::string text = fmt::format("device {}{}{}: peak {}", device.index, device.info.name.empty() ? "" : ", ",
                                 device.info.name, size_text(device.used.peak));
  if (device.info.capacity > 0) text += " of " + size_text(device.info.capacity);
  if (device.redirected.peak > 0)
    text += fmt::format(", and {} in system RAM ({})", size_text(device.redirected.peak), device.info.reason);
  return text;
}

std::vector<std::pair<std::string, std::string>> environment_of(const Report& report) {
  for (const ProcessReport& process : report.processes) {
    if (auto rows = process.setup().description(); !rows.empty()) return rows;
  }
  return {};
}

std::string report_text(const Report& report, const ReportStyle& style, std::string_view trace) {
  const Verdict verdict = report.judgement.verdict;
  const bool is_brief = verdict == Verdict::kClean && !style.notes;
  std::string text = findings_text(report, style);
  for (const auto& group : fold_processes(report))
    text += process_summary(group, report.replayed, is_brief, style.text);
  // Who has just run a program that turned out clean knows the machine.
  if (!is_brief || trace.empty()) text += environment_text(report, is_brief);
  text += coverage_text(report, is_brief, notes_count(report, style));
  for (const std::string& remark : report.remarks) text += "note: " + printable(remark) + "\n";
  for (const std::string& problem : report.problems) text += "warning: " + printable(problem) + "\n";
  const Severity shade = verdict == Verdict::kClean ? Severity::kNote
                         : report.has_error()       ? Severity::kError
                                                    : Severity::kWarning;
  text += fmt::format("{}{}\n  {}\n", text.empty() || is_brief ? "" : "\n",
                      coloured(fmt::format("verdict: {}", name_of(verdict)), shade, style.text),
                      printable(report.judgement.evidence));
  if (!trace.empty()) text += "trace: " + printable(trace) + "\n";
  const std::string next = report.next_step();
  return next.empty() ? text : text + "next: " + next + "\n";
}

}  // namespace hipsentry
