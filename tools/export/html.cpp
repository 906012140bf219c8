#include <fmt/format.h>

#include <utility>

#include "tools/export/charts.h"
#include "tools/export/exporters.h"
#include "tools/render/report_text.h"
#include "tracer/base/text.h"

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
.flame { stroke: Canvas; } circle { fill: var(--error); } .guide { stroke: var(--error); stroke-dasharray: 3 4; }
</style>
)";

std::string finding_html(const FoldedFinding& entry) {
  const ProcessReport& process = *entry.process;
  const Finding& finding = *entry.finding;
  // The first two lines of the text are its heading and its message.
  const auto stacks = [&](const TextStyle& style) {
    const std::string text = folded_text(entry, style);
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

std::string holders_html(std::string_view heading, const MemoryReport& memory, uint64_t (*measure)(const MemoryLine&)) {
  constexpr size_t kMostHolders = 8;
  std::vector<const MemoryLine*> lines = memory.ranked(measure);
  lines.resize(std::min(lines.size(), kMostHolders));
  std::string rows;
  for (const MemoryLine* line : lines)
    rows += fmt::format("<tr><td>{}<td>{}", size_text(measure(*line)), escaped(line->text()));
  return rows.empty() ? "" : fmt::format("<h3>{}</h3><table>{}</table>", heading, rows);
}

/// The first of the group is drawn.
std::string memory_html(const std::vector<const ProcessReport*>& group) {
  const ProcessReport& first = *group.front();
  std::string html = fmt::format("<h2>Memory of {}</h2><p>{}</p>", escaped(first.name()), escaped(first.ending()));
  for (const Device& device : first.model().summary.devices)
    html += fmt::format("<p>{}</p>", escaped(device_text(device)));
  html += memory_chart(first) + holders_html("Grown over the run", first.memory, bytes_grown) +
          holders_html("Largest holders at the peak", first.memory, bytes_at_peak) + flame_graph(first.memory) +
          holders_html(first.is_running ? "Held now" : "Held at the end", first.memory, bytes_now);
  if (group.size() == 1) return html + "\n";
  html += fmt::format("<details><summary>The same ending in {}</summary>",
                      escaped(names_text({group.begin() + 1, group.end()})));
  for (const ProcessReport* other : std::span(group).subspan(1)) {
    html += fmt::format("<h3>{} held {} at its peak</h3>", escaped(other->name()), size_text(other->memory.peak.held)) +
            holders_html("Grown over the run", other->memory, bytes_grown);
  }
  return html + "</details>\n";
}

}  // namespace

std::string html_report(const Report& report) {
  std::string page = fmt::format("{}<h1>Verdict: {}</h1><p>{}</p>\n<h2>Findings</h2>\n", kHead,
                                 name_of(report.judgement.verdict), escaped(report.judgement.evidence));
  std::string findings;
  std::string notes;
  for (const FoldedFinding& entry : fold_findings(report)) {
    const bool is_minor = entry.finding->severity() == Severity::kNote && entry.finding->kind != Kind::kKnownBug;
    (is_minor ? notes : findings) += finding_html(entry);
  }
  page += findings.empty() ? "<p>No error and no warning.</p>" : findings;
  if (!notes.empty()) page += "<details><summary>Notes</summary>" + notes + "</details>";
  for (const auto& group : fold_processes(report)) page += memory_html(group);
  page += "<h2>Environment</h2><table>";
  for (const auto& [label, text] : environment_of(report))
    page += fmt::format("<tr><td>{}<td>{}", label, escaped(text));
  page += "</table>\n<h2>What was checked</h2>";
  for (const auto& lines : {report.coverage(), report.remarks, report.problems}) {
    for (const std::string& line : lines) page += fmt::format("<p>{}</p>", escaped(line));
  }
  return page + "</html>\n";
}

}  // namespace hipsentry
