#include "tracer/write/trace_file.h"

namespace hipsentry {

TraceFile::TraceFile(std::string path, size_t capacity, const Header& header, const Dictionary& dictionary)
    : file_(std::move(path), capacity), dictionary_(dictionary) {
  encoder_.line(header);
  flush();
}

size_t TraceFile::flush() {
  std::string_view lines = encoder_.text();
  full_ = full_ || !file_.fits(lines.size());
  if (full_) return 0;
  for (size_t length = 0; !lines.empty(); lines.remove_prefix(length)) {
    length = lines.find('\n') + 1;
    file_.append(lines.substr(0, length));
  }
  return encoder_.text().size() - line_start_;
}

void TraceFile::redefine(FrameId id) {
  encoder_.clear();
  if (frames_.first_time(id)) define_module_of(id);
  line_start_ = encoder_.text().size();
  encoder_.line(dictionary_.frames[id]);
  flush();
}

void TraceFile::define(KernelId id) {
  if (kernels_.first_time(id)) encoder_.line(dictionary_.kernels[id]);
}

void TraceFile::define(StackId id) {
  if (!stacks_.first_time(id)) return;
  const Stack& stack = dictionary_.stacks[id];
  define(stack.forward);
  for (const FrameId frame : stack.frames) {
    if (!frames_.first_time(frame)) continue;
    define_module_of(frame);
    encoder_.line(dictionary_.frames[frame]);
  }
  encoder_.line(stack);
}

void TraceFile::define_module_of(FrameId id) {
  const ModuleId module = dictionary_.frames[id].module;
  if (modules_.first_time(module)) encoder_.line(dictionary_.modules[module]);
}

}  // namespace hipsentry
