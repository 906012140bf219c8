#include <fmt/format.h>

#include "tools/export/exporters.h"
#include "tools/export/private_names.h"
#include "tools/render/report_text.h"
#include "tools/repro/reproducer.h"
#include "tracer/base/bad_input.h"
#include "tracer/base/text.h"

namespace hipsentry {
namespace {

/// All text from the trace goes in such a block, whose fence nothing in it can close.
std::string fenced(const std::string& text, std::string_view language = "text") {
  std::string fence = "```";
  while (text.find(fence) != std::string::npos) fence += '`';
  return fmt::format("{0}{1}\n{2}{0}\n\n", fence, language, text);
}

/// Only a program's comments have text from the trace.
std::string with_private_comments(std::string_view source, const PrivateNames& names) {
  std::string result;
  for (size_t start = source.find("//"); start != std::string_view::npos; start = source.find("//")) {
    const size_t end = std::min(source.find('\n', start), source.size());
    result.append(source.substr(0, start)).append(names.removed_from(source.substr(start, end - start)));
    source.remove_prefix(end);
  }
  return result.append(source);
}

std::string steps_to_reproduce(const Report& report, Symbolizer& symbolizer, const PrivateNames& names) {
  std::string steps;
  report.each_finding([&](const ProcessReport& process, const Finding& finding) {
    if (!steps.empty() || (finding.severity() != Severity::kError && finding.kind != Kind::kDeferredRelease)) return;
    try {
      steps = fenced(with_private_comments(reproducer_of(process, finding, symbolizer).source, names), "cpp");
    } catch (const BadInput&) {
      // The next finding may have one.
    }
  });
  return steps.empty() ? "hipsentry could not make a reproducer from the recorded calls.\n\n" : steps;
}

}  // namespace

std::string bug_report(const Report& report, Symbolizer& symbolizer) {
  constexpr size_t kMostFindings = 10;
  const PrivateNames names(report);
  std::string findings;
  size_t count = 0;
  report.each_finding([&](const ProcessReport& process, const Finding& finding) {
    const bool matters = finding.kind != Kind::kLeak && finding.kind != Kind::kNullFree;
    if (matters && ++count <= kMostFindings)
      findings += (findings.empty() ? "" : "\n") + finding_text(finding, process.dictionary(), process.name(), {});
  });
  if (count > kMostFindings) findings += fmt::format("\nand {}\n", count_text(count - kMostFindings, "more finding"));
  std::string environment;
  for (const auto& [label, text] : environment_of(report))
    environment += fmt::format("{:<9} {}\n", label, printable(text));

  std::string page = fmt::format("### Problem Description\n\nhipsentry " HIPSENTRY_VERSION "'s verdict: **{}**\n\n",
                                 name_of(report.judgement.verdict));
  page += fenced(names.removed_from(printable(report.judgement.evidence)) + "\n");
  if (!findings.empty()) page += fenced(names.removed_from(findings));
  page += "### Environment\n\n" + fenced(environment.empty() ? "not recorded\n" : names.removed_from(environment));
  page += "### Steps to Reproduce\n\n" + steps_to_reproduce(report, symbolizer, names);
  page += "### What Was Checked\n\n";
  for (const std::string& line : report.coverage()) page += "- " + line + "\n";
  return page;
}

}  // namespace hipsentry
