#include <fmt/format.h>
#include <unistd.h>

#include "tools/analysis/inputs.h"
#include "tools/analysis/replaying.h"
#include "tools/commands/commands.h"
#include "tools/files.h"
#include "tracer/base/bad_input.h"
#include "tracer/base/text.h"
#include "tracer/read/decoder.h"
#include "tracer/read/line_reader.h"

namespace hipsentry {
namespace {

/// The question is module and frame lines. The answer is NUL-terminated fields: frame id, line, function, file.
int answer_shim() {
  if (isatty(STDIN_FILENO) != 0) throw BadInput("PATH is required; see hipsentry symbolize --help");
  LineReader lines("-");
  Decoder decoder;
  Symbolizer symbolizer;
  Table<Module> modules;
  while (const auto text = lines.next()) {
    const Line& line = decoder.decode(*text);
    if (const auto* module = std::get_if<Module>(&line)) modules.put(*module);
    const auto* frame = std::get_if<Frame>(&line);
    if (frame == nullptr) continue;
    for (const Source& source : symbolizer.sources_at(modules[frame->module], frame->offset)) {
      fmt::print("{1}{0}{2}{0}{3}{0}{4}{0}", '\0', static_cast<uint32_t>(frame->id), source.line, source.function,
                 source.file);
    }
  }
  return kExitClean;
}

}  // namespace

int symbolize_command(const std::vector<std::string>& paths) {
  if (paths.empty()) return answer_shim();
  for (const std::string& path : paths) {
    Inputs inputs({path}, {.all_runs = true});
    for (const Trace& trace : inputs.traces) {
      Replay replay(trace);
      run_replay(replay, {});
      for (const auto& [id, stack] : replay.dictionary.stacks) inputs.symbolizer.resolve(replay.dictionary, id);
    }
    fmt::print("wrote {}\n", printable(inputs.symbolizer.store(folder_of(path)).native()));
  }
  return kExitClean;
}

}  // namespace hipsentry
