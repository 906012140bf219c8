#include "tools/analysis/replaying.h"

#include <future>

#include "tools/analysis/inputs.h"
#include "tools/progress.h"
#include "tracer/base/text.h"

namespace hipsentry {
namespace {

uint64_t bytes_to_read(const Trace& trace, bool newest_checkpoint) {
  uint64_t bytes = 0;
  for (const Trace::Segment& segment : segments_to_read(trace, newest_checkpoint)) {
    std::error_code missing;
    const uint64_t size = std::filesystem::file_size(segment.path, missing);
    bytes += missing ? 0 : size;
  }
  return bytes;
}

}  // namespace

std::unique_ptr<Replay> open_replay(const Trace& trace) {
  auto replay = std::make_unique<Replay>(trace);
  replay->read_stored_findings();
  return replay;
}

void run_replay(Replay& replay, ReplayOptions options) {
  Progress progress("reading " + printable(process_name(replay.trace.header)),
                    bytes_to_read(replay.trace, options.newest_checkpoint));
  options.progress = [&](uint64_t more) { progress.advance(more); };
  replay.run(options);
}

void replay_each(const std::vector<Trace>& traces, ReplayOptions options, const std::function<void(Replayed)>& visit) {
  constexpr unsigned kMostAtOnce = 8;
  uint64_t bytes = 0;
  for (const Trace& trace : traces) bytes += bytes_to_read(trace, options.newest_checkpoint);
  Progress progress("reading " + count_text(traces.size(), "trace"), bytes);
  options.progress = [&](uint64_t more) { progress.advance(more); };
  const auto replay = [&](const Trace& trace) {
    Replayed one{std::make_unique<Replay>(trace)};
    one.stored_findings = one.replay->read_stored_findings();
    one.replay->run(options);
    return one;
  };
  // Each that is waiting for its turn has a whole model, so only a few run ahead.
  const size_t at_once = std::clamp(std::thread::hardware_concurrency(), 1U, kMostAtOnce);
  std::deque<std::future<Replayed>> running;
  for (size_t started = 0; started < traces.size() || !running.empty(); running.pop_front()) {
    while (started < traces.size() && running.size() < at_once)
      running.push_back(std::async(replay, std::cref(traces[started++])));
    visit(running.front().get());
  }
}

}  // namespace hipsentry
