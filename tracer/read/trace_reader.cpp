#include "tracer/read/trace_reader.h"

#include <fmt/format.h>

#include <utility>

#include "tracer/base/bad_input.h"
#include "tracer/base/text.h"
#include "tracer/read/decoder.h"
#include "tracer/read/line_reader.h"
#include "tracer/report/wording.h"

namespace hipsentry {
namespace {

bool is_blank(std::string_view line) {
  return line.find_first_not_of(std::string_view(" \t\r\0", 4)) == std::string_view::npos;
}

/// The findings file may have a frame with its sources, and a segment the same frame without.
void define(Dictionary& dictionary, Line& line) {
  if (auto* module = std::get_if<Module>(&line)) dictionary.modules.put(std::move(*module));
  if (auto* stack = std::get_if<Stack>(&line)) dictionary.stacks.put(std::move(*stack));
  if (auto* kernel = std::get_if<Kernel>(&line)) {
    constexpr KernelId kHighest{1 << 22};  // The checks keep an array by these.
    if (kernel->id > kHighest) throw BadInput("the kernel's id is past the limit");
    dictionary.kernels.put(std::move(*kernel));
  }
  auto* frame = std::get_if<Frame>(&line);
  if (frame != nullptr && dictionary.frames[frame->id].sources.empty()) dictionary.frames.put(std::move(*frame));
}

/// The first writers of format 1 stored no `memory`, so only their message says that the block is a mapping.
Finding upgraded(Finding finding) {
  if (!finding.memory && contains_any(finding.message, names("iB mapping", "byte mapping")))
    finding.memory = MemoryKind::kMapping;
  return finding;
}

}  // namespace

Replay::Replay(const Trace& trace)
    : trace(trace),
      checker(dictionary, put_into_words, std::clamp<uint64_t>(trace.header.history, 1, kDefaultHistory)) {
  checker.model().summary.from_log = !trace.header.logs.empty();
}

template <class Sink>
bool Replay::read_lines(LineReader& lines, const std::string& path, Sink sink) {
  Decoder decoder;
  try {
    while (const auto text = lines.next()) {
      if (!text->starts_with('{') && is_blank(*text)) continue;
      // Later checkpoints say what the replay already knows.
      if (events > 0 && text->starts_with(R"({"event":"state.)") && text->ends_with('}')) continue;
      // A killed process leaves its last line without a newline, and the blanks that it had claimed after it.
      if (!lines.terminated() && text->ends_with(' ')) break;
      if (!sink(decoder.decode(without_byte_order_mark(*text)))) return false;
    }
    return true;
  } catch (const BadInput& problem) {
    problems.push_back(
        fmt::format("{}:{}: {}; the trace was read up to there", path, lines.line_number(), problem.what()));
    damaged = true;
    return false;
  }
}

template <class Read>
bool Replay::with_file(const std::string& path, Read read) {
  try {
    LineReader lines(path);
    return read(lines);
  } catch (const BadInput& problem) {
    problems.push_back(fmt::format("{}: {}", path, problem.what()));
    damaged = true;
    return false;
  }
}

std::vector<Trace::Segment> segments_to_read(const Trace& trace, bool newest_checkpoint) {
  const auto& all = trace.segments;
  if (all.empty()) return {};
  size_t run = all.size() - 1;  // Where the last gap-free run of segments starts.
  while (run > 0 && all[run - 1].number + 1 == all[run].number) --run;
  std::optional<size_t> start;
  for (size_t i = run; i < all.size(); ++i) {
    // The newest segment's checkpoint may have been cut short by a kill, so it is the last resort.
    if (all[i].checkpoint && (!start || (newest_checkpoint && i + 1 < all.size()))) start = i;
  }
  return {all.begin() + static_cast<ptrdiff_t>(start.value_or(run)), all.end()};
}

void Replay::run(const ReplayOptions& options) {
  const auto segments = segments_to_read(trace, options.newest_checkpoint);
  if (segments.empty()) return;
  if (trace.segments.back().number - trace.segments.front().number + 1 != trace.segments.size()) {
    problems.push_back(
        fmt::format("segments are missing before {}; the trace was read from there", segments.front().path));
  }
  if (!segments.front().checkpoint) {
    checker.model().summary.partial = true;
    problems.push_back(fmt::format("{}: no checkpoint is left, so earlier blocks are unknown; raise --max-trace",
                                   segments.front().path));
  }
  for (const Trace::Segment& segment : segments) {
    if (!with_file(segment.path, [&](LineReader& lines) { return read(lines, segment.path, options); })) break;
  }
}

bool Replay::read(LineReader& lines, const std::string& path, const ReplayOptions& options) {
  constexpr uint64_t kLinesPerProgress = 1 << 16;
  uint64_t reported = 0;
  const auto report_progress = [&] {
    if (options.progress) options.progress(lines.consumed() - std::exchange(reported, lines.consumed()));
  };
  const bool go_on = read_lines(lines, path, [&](Line& line) {
    if (lines.line_number() % kLinesPerProgress == 0) report_progress();
    if (const auto* record = std::get_if<Record>(&line)) {
      if (record->site.seq > options.until) return false;
      const uint64_t last = checker.model().summary.last.seq;
      if (record->site.seq <= last) throw BadInput(fmt::format("event {} follows event {}", record->site.seq, last));
      if (events > 0 && record->site.seq != last + 1)
        throw BadInput(fmt::format("the events between {} and {} are missing", last, record->site.seq));
      if (events++ == 0) first_seq = record->site.seq;
      checker.check(*record);
      if (options.observe) options.observe(*record);
    } else if (auto* state = std::get_if<State>(&line)) {
      if (events == 0 && !checker.model().summary.partial) checker.model().restore(std::move(*state));
    } else if (auto* finding = std::get_if<Finding>(&line)) {
      if (events == 0) checker.findings().restore(upgraded(std::move(*finding)));
    } else {
      define(dictionary, line);
    }
    return true;
  });
  report_progress();
  return go_on;
}

std::vector<Finding> Replay::read_stored_findings() {
  std::vector<Finding> stored;
  if (trace.findings_path.empty()) return stored;
  with_file(trace.findings_path, [&](LineReader& lines) {
    return read_lines(lines, trace.findings_path, [&](Line& line) {
      if (auto* finding = std::get_if<Finding>(&line)) stored.push_back(upgraded(std::move(*finding)));
      define(dictionary, line);
      return true;
    });
  });
  return stored;
}

}  // namespace hipsentry
