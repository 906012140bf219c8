// `import`: turns logs into a trace.
#include <fmt/format.h>

#include "tools/commands/commands.h"
#include "tools/commands/complain.h"
#include "tools/diagnosis/known_bugs.h"
#include "tools/import/importer.h"
#include "tracer/base/text.h"

namespace hipsentry {

int import_command(const ConvertArguments& arguments) {
  std::vector<std::string> remarks;
  const size_t lines =
      import_logs(arguments.paths, arguments.output, signatures_of(read_known_bugs(arguments.known_bugs, remarks)));
  for (const std::string& remark : remarks) complain(remark);
  fmt::print("imported {} into {}\n", count_text(lines, "line"), printable(arguments.output));
  return kExitClean;
}

}  // namespace hipsentry
