// `report` and `replay`, which differ in where the findings come from.
#include <fmt/format.h>

#include "tools/commands/commands.h"
#include "tools/render/report_json.h"
#include "tools/render/report_text.h"
#include "tools/script/execute.h"
#include "tracer/report/suppressions.h"

namespace hipsentry {
namespace {

int print_report(const ReportArguments& arguments, bool replay) {
  ReportOptions options{.replay = replay, .until = arguments.until};
  if (!arguments.suppress.empty()) options.suppressions = read_suppressions(arguments.suppress);
  Inputs inputs(arguments.paths, {.all_runs = arguments.all_runs});
  const Report report = make_report(inputs, options);
  Json json = arguments.output.json ? report_json(report) : Json();
  std::string text = arguments.output.json ? "" : report_text(report, {arguments.output.full_stacks});
  for (size_t i = 0; arguments.execute && i < report.processes.size(); ++i) {
    const Execution execution =
        execute_trace(report.processes[i], arguments.runtime, arguments.until.value_or(UINT64_MAX));
    json["executions"].push_back(execution.json);
    text += "\n" + execution.summary;
  }
  fmt::print("{}", arguments.output.json ? json_text(json, 2) : text);
  if (report.has_error()) return kExitErrorFound;
  return report.judgement.verdict == Verdict::kClean ? kExitClean : kExitOtherVerdict;
}

}  // namespace

int report_command(const ReportArguments& arguments) { return print_report(arguments, false); }
int replay_command(const ReportArguments& arguments) { return print_report(arguments, true); }

}  // namespace hipsentry
