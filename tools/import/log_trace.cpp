#include "tools/import/log_trace.h"

#include "tracer/base/bad_input.h"
#include "tracer/base/text.h"

namespace hipsentry {

LogTrace::LogTrace(std::string folder, Header header) : header(std::move(header)), folder_(std::move(folder)) {
  checker_.model().summary.from_log = true;
}

uint64_t LogTrace::emit(std::string_view api, Event event, const LogPlace& place, const PythonLines& python) {
  if (!writer_) {
    writer_.emplace(folder_, header, uint64_t{1} << 50, dictionary_, checker_,
                    [](const std::string& problem) { throw BadInput("cannot write the trace: " + problem); });
  }
  // The event's "stack" is its line of the log. In a huge log, only what a finding can point at keeps one.
  constexpr size_t kMostPlaces = 1 << 20;
  const bool essential = std::holds_alternative<Alloc>(event) || std::holds_alternative<Free>(event) ||
                         std::holds_alternative<Fault>(event);
  const auto* result = std::get_if<Return>(&event);
  StackId stack{};
  if (!python.empty()) {
    Stack lines;
    for (const Source& line : python)
      lines.frames.push_back(dictionary_.frames.add({.python = true, .sources = {line}}));
    stack = dictionary_.stacks.add(std::move(lines));
  } else if (place.line > 0 && (result == nullptr || result->error) &&
             (essential || dictionary_.stacks.size() < kMostPlaces)) {
    const Source source{api.empty() ? "logged" : std::string(api), place.file, static_cast<uint32_t>(place.line)};
    stack = dictionary_.stacks.add({.frames = {dictionary_.frames.add({.sources = {source}})}});
  }
  const Record record{{checker_.model().summary.last.seq + 1, time, Name(api), stack}, caller, std::move(event)};
  writer_->write(record);
  checker_.check(record);
  return record.site.seq;
}

KernelId LogTrace::kernel(std::string_view name, const std::vector<std::string>& parameters) {
  const auto [kernel, fresh] = kernels_.try_emplace(abbreviate(std::string(name), kPageSize));
  if (fresh) kernel->second = dictionary_.kernels.add({.name = kernel->first, .parameters = parameters});
  return kernel->second;
}

void LogTrace::finish(const std::vector<Fact>& facts) {
  emit("", Facts{facts}, {});
  writer_->trim();
}

}  // namespace hipsentry
