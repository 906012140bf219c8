// `export`: writes a report for a viewer.
#include <fmt/format.h>

#include "tools/commands/report_to_convert.h"
#include "tools/export/exporters.h"
#include "tools/files.h"
#include "tracer/base/text.h"

namespace hipsentry {

int export_command(const ConvertArguments& arguments) {
  Inputs inputs(arguments.paths, {.known_bugs = arguments.known_bugs, .rank = arguments.rank});
  const Report report = report_to_convert(inputs, arguments);
  if (arguments.format == "perfetto") write_file(arguments.output, perfetto_trace(report, inputs.symbolizer));
  if (arguments.format == "torch-snapshot")
    write_file(arguments.output, torch_snapshot(report.processes.front(), inputs.symbolizer));
  if (arguments.format == "html") write_file(arguments.output, html_report(report));
  if (arguments.format == "markdown") write_file(arguments.output, bug_report(report, inputs.symbolizer));
  if (arguments.format == "sarif") write_file(arguments.output, sarif_log(report));
  fmt::print(stderr, "wrote {}\n", printable(arguments.output));
  return kExitClean;
}

}  // namespace hipsentry
