#include "tracer/format/journal.h"

namespace hipsentry {

Journal::Journal(std::string path, size_t capacity, const Header& header, const Dictionary& dictionary)
    : dictionary_(dictionary), file_(std::move(path), capacity) {
  definitions_.line(header);
  flush({});
}

[[gnu::hot]] bool Journal::write(const Encoder& line) {
  for (const StackId id : line.stacks) {
    if (stacks_.first_time(id)) define(id);
  }
  for (const KernelId id : line.kernels) {
    if (kernels_.first_time(id)) define(id);
  }
  return flush(line.text());
}

void Journal::redefine(FrameId id) {
  if (frames_.first_time(id)) define_module_of(id);
  definitions_.line(dictionary_.frames[id]);
  flush({});
}

void Journal::define(KernelId id) { definitions_.line(dictionary_.kernels[id]); }

void Journal::define(StackId id) {
  const Stack& stack = dictionary_.stacks[id];
  for (const FrameId frame : stack.frames) {
    if (!frames_.first_time(frame)) continue;
    define_module_of(frame);
    definitions_.line(dictionary_.frames[frame]);
  }
  definitions_.line(stack);
}

void Journal::define_module_of(FrameId id) {
  const ModuleId module = dictionary_.frames[id].module;
  if (modules_.first_time(module)) definitions_.line(dictionary_.modules[module]);
}

[[gnu::hot]] bool Journal::flush(std::string_view line) {
  std::string_view definitions = definitions_.text();
  full_ = full_ || !file_.fits(definitions.size() + line.size());
  if (!definitions.empty()) [[unlikely]] {
    for (size_t length = 0; !full_ && !definitions.empty(); definitions.remove_prefix(length)) {
      length = definitions.find('\n') + 1;
      file_.append(definitions.substr(0, length));
    }
    definitions_.clear();
  }
  if (!full_ && !line.empty()) file_.append(line);
  return !full_;
}

}  // namespace hipsentry
