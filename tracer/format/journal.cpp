#include "tracer/format/journal.h"

namespace hipsentry {

Journal::Journal(std::string path, size_t capacity, const Header& header, const Dictionary& dictionary)
    : dictionary_(dictionary), file_(std::move(path), capacity) {
  definitions_.line(header);
  flush({});
}

bool Journal::write(const Encoder& lines) {
  for (const StackId id : lines.stacks) define(id);
  for (const KernelId id : lines.kernels) {
    if (kernels_.first_time(id)) definitions_.line(dictionary_.kernels[id]);
  }
  return flush(lines.text());
}

bool Journal::redefine(FrameId id) {
  if (frames_.first_time(id)) define_module_of(id);
  definitions_.line(dictionary_.frames[id]);
  return flush({});
}

void Journal::define(StackId id) {
  if (!stacks_.first_time(id)) return;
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

bool Journal::flush(std::string_view lines) {
  full_ = full_ || !file_.fits(definitions_.text().size() + lines.size());
  if (!full_) {
    if (!definitions_.text().empty()) file_.append(definitions_.text());
    file_.append(lines);
  }
  definitions_.clear();
  return !full_;
}

}  // namespace hipsentry
