#include <fmt/format.h>

#include <utility>

#include "tools/export/charts.h"
#include "tools/export/exporters.h"
#include "tools/render/report_text.h"
#include "tracer/text.h"

namespace hipsentry {
namespace {

constexpr std::string_view kHead = R"(<!DOCTYPE html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>hipsentry report</title>
<style>
:root { color-scheme: light dark; --line: #8884; --error: #d33; --warning: #c80; --note: #888; --live: #48c; }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 940px; margin: 1.5em auto; padding: 0 1em; }
h1 { margin-bottom: 0; } h2 { border-bottom: 1px solid var(--line); } h3 { margin: .6em 0 .2em; font-size: 1em; }
p, td { overflow-wrap: anywhere; } p { margin: .3em 0; } .hint, summary { color: var(--note); font-size: .9em; }
pre { font-size: 13px; margin: .3em 0; white-space: pre-wrap; overflow-wrap: anywhere; }
article { border-left: 4px solid var(--note); padding: 0 1em .3em; margin: 1em 0; }
.error { border-color: var(--error); } .warning { border-color: var(--warning); }
td { padding: .1em 1em .1em 0; vertical-align: top; } td:first-child { text-align: right; white-space: nowrap; }
svg text { font: 12px monospace; fill: currentColor; } .plot { fill: none; stroke: var(--line); }
.live { fill: var(--live); opacity: .6; } .freed { fill: var(--warning); opacity: .6; }
circle { fill: var(--error); } .guide { stroke: var(--error); stroke-dasharray: 3 4; }
</style>
)";

std::string finding_html(const ProcessReport& process, const Finding& finding) {
  // The first two lines of the text are its heading and its message.
  const auto stacks = [&](TextStyle style) {
    const std::string text = finding_text(finding, process.dictionary(), process.name(), style);
    return escaped(text.substr(text.find('\n', text.find('\n') + 1) + 1));
  };
  const bool pictured = finding.severity() == Severity::kError && finding.address;
  const std::string chart = pictured ? address_chart(process, finding) : "";
  return fmt::format(
      R"(<article class="{0}"><h3>{0}: {1} {2} ({3}{4})</h3><p>{5}</p><pre>{6}</pre>{7}{8}<details><summary>All frames</summary><pre>{9}</pre></details></article>)"
      "\n",
      name_of(finding.severity()), name_of(finding.kind),
      finding.site.api == Name{} ? "" : "in " + escaped(finding.site.api.text()), escaped(process.name()),
      finding.count > 1 ? fmt::format(", {} times", finding.count) : "", escaped(finding.message), stacks({}), chart,
      chart.empty()
          ? ""
          : R"(<p class="hint">Blocks near the address, from allocation to free. Blue is live, amber is freed, and the dot is this finding.</p>)",
      stacks({true}));
}

/// Tensors where they were seen, since a framework's segments say little.
std::string holders_html(const ProcessReport& process, Symbolizer& symbolizer) {
  constexpr size_t kMostHolders = 8;
  Gauge fullest;
  for (const Device& device : process.model().summary.devices) {
    for (const Gauge& gauge : {device.used, device.redirected}) fullest = gauge.peak > fullest.peak ? gauge : fullest;
  }
  // The driver's allocation becomes the program's block in the event after it.
  bool by_driver = false;
  const auto until = [&](uint64_t seq) {
    auto opened = Inputs::open(process.replay->trace);
    Inputs::run(*opened, {.until = seq, .observe = [&](const Record& record) {
                            by_driver = std::holds_alternative<DriverAlloc>(record.event);
                          }});
    return opened;
  };
  auto replay = until(fullest.peak_seq);
  if (by_driver) replay = until(fullest.peak_seq + 1);
  const Model& model = replay->checker.model();
  std::map<StackId, uint64_t> bytes;
  const auto count = [&](const auto& table) {
    for (const Block& block : table.live()) bytes[block.alloc.stack] += block.range.size;
  };
  count(model.tensors);
  if (bytes.empty()) {
    count(model.blocks);
    count(model.mappings);
  }
  std::multimap<uint64_t, StackId, std::greater<>> largest;
  for (const auto& [stack, size] : bytes) largest.emplace(size, stack);
  std::string rows;
  size_t listed = 0;
  for (const auto& [size, stack] : largest) {
    if (++listed > kMostHolders) break;
    symbolizer.resolve(replay->dictionary, stack);
    rows += fmt::format("<tr><td>{}<td>", size_text(size));
    const char* separator = "";
    for (const Place& place : folded(places_of(replay->dictionary, stack), 3)) {
      rows += fmt::format("{}{} <code>{}</code>", std::exchange(separator, " &larr; "), escaped(place.short_function()),
                          escaped(place.where()));
    }
  }
  const bool rotated_away = replay->events == 0;
  return rows.empty() ? ""
                      : fmt::format("<h3>Largest holders {}</h3><table>{}</table>",
                                    rotated_away ? "where the kept trace starts, after the peak" : "at the peak", rows);
}

}  // namespace

std::string html_report(const Report& report, Symbolizer& symbolizer) {
  std::string page = fmt::format("{}<h1>Verdict: {}</h1><p>{}</p>\n<h2>Findings</h2>\n", kHead,
                                 name_of(report.judgement.verdict), escaped(report.judgement.evidence));
  const size_t without_findings = page.size();
  report.each_finding(
      [&](const ProcessReport& process, const Finding& finding) { page += finding_html(process, finding); });
  if (page.size() == without_findings) page += "<p>None.</p>";
  for (const ProcessReport& process : report.processes) {
    page += fmt::format("<h2>Memory of {}</h2><p>{}</p>", escaped(process.name()), escaped(process.ending()));
    for (const Device& device : process.model().summary.devices)
      page += fmt::format("<p>{}</p>", escaped(device_text(device)));
    page += memory_chart(process) + holders_html(process, symbolizer) + "\n";
  }
  page += "<h2>What was checked</h2>";
  for (const auto& lines : {report.coverage(), report.remarks, report.problems}) {
    for (const std::string& line : lines) page += fmt::format("<p>{}</p>", escaped(line));
  }
  return page + "</html>\n";
}

}  // namespace hipsentry
