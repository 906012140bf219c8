#include "tools/commands/report_to_convert.h"

#include <fmt/format.h>

#include "tools/commands/complain.h"
#include "tracer/base/bad_input.h"
#include "tracer/base/text.h"

namespace hipsentry {

Report report_to_convert(Inputs& inputs, const ConvertArguments& arguments) {
  for (const std::string& path : arguments.paths) {
    std::error_code absent;
    if (std::filesystem::equivalent(path, arguments.output, absent))
      throw BadInput(fmt::format("{} is the input; name another output", path));
  }
  if (inputs.traces.empty()) throw BadInput(fmt::format("{} holds no trace", arguments.paths.front()));
  Report report = make_report(inputs, {.with_memory = arguments.format == "html"});
  for (const std::string& problem : report.problems) complain(problem);
  return report;
}

}  // namespace hipsentry
