// `report` and `replay`, which differ in where the findings come from.
#include <fmt/format.h>
#include <unistd.h>

#include "tools/commands/commands.h"
#include "tools/files.h"
#include "tools/render/report_json.h"
#include "tools/render/report_text.h"
#include "tools/render/suppression_rules.h"
#include "tools/repro/execute.h"
#include "tools/repro/runtime_library.h"
#include "tracer/report/suppressions.h"
#include "tracer/system/options.h"

namespace hipsentry {
namespace {

int print_report(const ReportArguments& arguments, bool replay) {
  if (arguments.execute) restart_for_runtime(arguments.runtime);
  const ReportStyle style{{arguments.output.full_stacks, wants_colour(STDOUT_FILENO)},
                          arguments.output.notes,
                          split_at_commas(arguments.fail_on)};
  check_fail_on(style.fail_on);
  ReportOptions options{.replay = replay, .until = arguments.until};
  if (!arguments.suppress.empty()) options.suppressions = read_suppressions(arguments.suppress);
  Inputs inputs(arguments.paths,
                {.all_runs = arguments.all_runs, .known_bugs = arguments.known_bugs, .rank = arguments.rank});
  const Report report = make_report(inputs, options);
  Json json = arguments.output.json ? report_json(report) : Json();
  std::string text = arguments.output.json ? "" : report_text(report, style);
  for (size_t i = 0; arguments.execute && i < report.processes.size(); ++i) {
    const Execution execution =
        execute_trace(report.processes[i], arguments.runtime, arguments.until.value_or(UINT64_MAX));
    json["executions"].push_back(execution.json);
    text += "\n" + execution.summary;
  }
  fmt::print("{}", arguments.output.json ? json_text(json, 2) : text);
  if (!arguments.gen_suppressions.empty()) write_file(arguments.gen_suppressions, suppression_rules(report));
  if (report.fails(style.fail_on)) return kExitErrorFound;
  return report.judgement.verdict == Verdict::kClean ? kExitClean : kExitOtherVerdict;
}

}  // namespace

int report_command(const ReportArguments& arguments) { return print_report(arguments, false); }
int replay_command(const ReportArguments& arguments) { return print_report(arguments, true); }

}  // namespace hipsentry
