// `import`, `repro` and `export`: the commands that write a file or a folder.
#include <fmt/format.h>

#include "tools/commands/commands.h"
#include "tools/export/exporters.h"
#include "tools/files.h"
#include "tools/import/importer.h"
#include "tools/script/shrink.h"
#include "tools/script/source.h"
#include "tracer/bad_input.h"
#include "tracer/text.h"

namespace hipsentry {
namespace {

Report report_to_convert(Inputs& inputs, const ConvertArguments& arguments) {
  for (const std::string& path : arguments.paths) {
    std::error_code absent;
    if (std::filesystem::equivalent(path, arguments.output, absent))
      throw BadInput(fmt::format("{} is the input; name another output", path));
  }
  if (arguments.rank)
    std::erase_if(inputs.traces, [&](const Trace& trace) { return trace.header.rank != arguments.rank; });
  if (inputs.traces.empty()) {
    throw BadInput(fmt::format("{} holds no trace{}", arguments.paths.front(),
                               arguments.rank ? fmt::format(" of rank {}", *arguments.rank) : ""));
  }
  Report report = make_report(inputs, {});
  for (const std::string& problem : report.problems) fmt::print(stderr, "hipsentry: warning: {}\n", printable(problem));
  return report;
}

}  // namespace

int import_command(const ConvertArguments& arguments) {
  const size_t lines = import_logs(arguments.paths, arguments.output);
  fmt::print("imported {} into {}\n", count_text(lines, "line"), printable(arguments.output));
  return kExitClean;
}

int repro_command(const ConvertArguments& arguments) {
  Inputs inputs(arguments.paths);
  const Report report = report_to_convert(inputs, arguments);
  std::vector<std::pair<const ProcessReport*, const Finding*>> choices;
  report.each_finding(
      [&](const ProcessReport& process, const Finding& finding) { choices.emplace_back(&process, &finding); });
  if (arguments.finding > choices.size())
    throw BadInput(fmt::format("the report has {}, so there is no number {}", count_text(choices.size(), "finding"),
                               arguments.finding));
  const auto [process, finding] = choices[arguments.finding - 1];

  const Script script = shrink(process->replay->trace, *finding);
  const auto replay = Inputs::open(process->replay->trace);
  Inputs::run(*replay, {.until = finding->site.seq});
  for (const Step& step : script.steps) inputs.symbolizer.resolve(replay->dictionary, step.site.stack);
  write_file(arguments.output, source_of(script, *finding, replay->dictionary));
  fmt::print(stderr, "wrote {}: a {} in {}, from {}\n", printable(arguments.output), name_of(finding->kind),
             count_text(script.steps.size(), "call"), count_text(finding->site.seq, "event"));
  return kExitClean;
}

int export_command(const ConvertArguments& arguments) {
  Inputs inputs(arguments.paths);
  const Report report = report_to_convert(inputs, arguments);
  if (arguments.format == "perfetto") write_file(arguments.output, perfetto_trace(report));
  if (arguments.format == "torch-snapshot")
    write_file(arguments.output, torch_snapshot(report.processes.front(), inputs.symbolizer));
  if (arguments.format == "html") write_file(arguments.output, html_report(report, inputs.symbolizer));
  fmt::print(stderr, "wrote {}\n", printable(arguments.output));
  return kExitClean;
}

}  // namespace hipsentry
