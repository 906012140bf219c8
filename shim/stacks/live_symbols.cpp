#include "shim/stacks/live_symbols.h"

#include <algorithm>

#include "shim/interpose/loaded_object.h"
#include "shim/process/child_process.h"
#include "tracer/base/text.h"
#include "tracer/write/encoder.h"

namespace hipsentry {
namespace {

/// The tool's answer is a run of NUL-terminated fields: frame id, line, function, file.
void read_sources(std::string_view answer, std::vector<Frame>& frames) {
  const auto next_field = [&] {
    std::string field(answer.substr(0, answer.find('\0')));
    answer.remove_prefix(std::min(field.size() + 1, answer.size()));
    return field;
  };
  while (!answer.empty()) {
    const FrameId id{static_cast<uint32_t>(std::strtoul(next_field().c_str(), nullptr, 10))};
    Source source{.line = static_cast<uint32_t>(std::strtoul(next_field().c_str(), nullptr, 10))};
    source.function = next_field();
    source.file = next_field();
    const auto frame = std::find_if(frames.begin(), frames.end(), [&](const Frame& one) { return one.id == id; });
    if (frame != frames.end()) frame->sources.push_back(std::move(source));
  }
}

bool ask_tool(const std::vector<Module>& modules, std::vector<Frame>& frames) {
  constexpr std::chrono::seconds kTimeout(10);
  Encoder question;
  for (const Module& module : modules) question.line(module);
  for (const Frame& frame : frames) question.line(frame);
  const std::vector<std::string> command = {LoadedObject::own_folder() + "/../bin/hipsentry", "symbolize"};
  ChildResult result = run_child(command, {}, question.text(), kTimeout);
  // The program's library path can break the tool, so it is only the second choice.
  const char* library_path = std::getenv("LD_LIBRARY_PATH");
  if (result.end == ChildResult::End::kFailed && library_path != nullptr) {
    result = run_child(command, {std::string("LD_LIBRARY_PATH=") + library_path}, question.text(), kTimeout);
  }
  read_sources(result.output, frames);
  return result.end == ChildResult::End::kSucceeded;
}

void name_exported_functions(const std::vector<Module>& modules, std::vector<Frame>& frames) {
  for (Frame& frame : frames) {
    const auto module =
        std::find_if(modules.begin(), modules.end(), [&](const Module& one) { return one.id == frame.module; });
    if (module == modules.end()) continue;
    const void* call = (module->base + frame.offset.value - 1).pointer();
    const auto object = LoadedObject::containing(call);
    const std::string_view function = object ? object->function_at(call) : "";
    if (!function.empty()) frame.sources = {{.function = demangle(std::string(function))}};
  }
}

}  // namespace

bool LiveSymbolizer::resolve(const std::vector<Module>& modules, std::vector<Frame>& frames) {
  if (frames.empty() || (tool_is_usable_ && ask_tool(modules, frames))) return true;
  tool_is_usable_ = false;
  name_exported_functions(modules, frames);
  return false;
}

}  // namespace hipsentry
