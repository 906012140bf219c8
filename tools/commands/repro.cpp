// `repro`: writes a small HIP program that shows one finding.
#include <fmt/format.h>

#include "tools/commands/report_to_convert.h"
#include "tools/files.h"
#include "tools/repro/reproducer.h"
#include "tracer/base/bad_input.h"
#include "tracer/base/text.h"

namespace hipsentry {

int repro_command(const ConvertArguments& arguments) {
  Inputs inputs(arguments.paths, {.rank = arguments.rank});
  const Report report = report_to_convert(inputs, arguments);
  std::vector<std::pair<const ProcessReport*, const Finding*>> choices;
  report.each_finding(
      [&](const ProcessReport& process, const Finding& finding) { choices.emplace_back(&process, &finding); });
  if (arguments.finding > choices.size())
    throw BadInput(fmt::format("the report has {}, so there is no number {}", count_text(choices.size(), "finding"),
                               arguments.finding));
  const auto [process, finding] = choices[arguments.finding - 1];

  const Reproducer reproducer = reproducer_of(*process, *finding, inputs.symbolizer);
  write_file(arguments.output, reproducer.source);
  fmt::print(stderr, "wrote {}: a {} in {}, from {}\n", printable(arguments.output), name_of(finding->kind),
             count_text(reproducer.calls, "call"), count_text(finding->site.seq, "event"));
  return kExitClean;
}

}  // namespace hipsentry
