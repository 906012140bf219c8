// The text of each stream-race.
#include <fmt/format.h>

#include "tracer/base/text.h"
#include "tracer/report/finding_writer.h"

namespace hipsentry {
namespace {

bool is_null_stream(StreamId stream) { return Streams::handle_of(stream) == kNullStream; }

std::string action_of(const Access& access) {
  const std::string argument = access.exact ? "" : fmt::format(", through argument {},", access.argument + 1);
  return (access.effect == Effect::kWrite ? "writes" : access.effect == Effect::kRead ? "reads" : "uses") + argument;
}

const char* activity_of(const Access& access) {
  return access.effect == Effect::kRead                    ? "reading"
         : access.effect == Effect::kWrite || access.first ? "writing"
                                                           : "using";
}

}  // namespace

std::string FindingWriter::work_on_stream(const RacingAccess& side) const {
  return work_on_stream(Use{side.stream, {.api = side.access.api}, side.access.kernel});
}

void FindingWriter::relate_missing_wait(StreamId first, StreamId second) {
  finding_.relate("missing-wait", fmt::format("record an event on {} and make {} wait for it, or synchronise the first",
                                              stream_text(first), stream_text(second)));
}

void FindingWriter::write(const ReleaseInUse& problem) {
  finding_.message =
      fmt::format("{} is {}{} while {} may still be using it", block_at(),
                  finding_.memory == MemoryKind::kMapping ? "unmapped" : "freed",
                  problem.stream ? " on " + stream_text(*problem.stream) : "", work_on_stream(problem.use));
  if (problem.stream) {
    relate_missing_wait(problem.use.stream, *problem.stream);
  } else {
    finding_.relate("missing-wait",
                    fmt::format("on this runtime, {} does not wait for a pool's block; synchronise {} first, or free "
                                "the block on that stream",
                                api(), stream_text(problem.use.stream)));
  }
  relate_uncertainty(problem.uncertainty);
}

void FindingWriter::write(const UseBeforeAllocation& problem) {
  finding_.message = fmt::format("{} on {} is not ordered after the {} of {} on {}", api(), stream_text(problem.stream),
                                 problem.allocated_by.text(), block_at(), stream_text(problem.allocated_on));
  relate_missing_wait(problem.allocated_on, problem.stream);
  relate_uncertainty(problem.uncertainty);
}

void FindingWriter::write(const Race& problem) {
  const auto& [earlier, later, new_owner, uncertainty] = problem;
  const std::string memory = new_owner ? fmt::format("{} at {}, in the memory of a freed one that",
                                                     block_text(*new_owner), hex(new_owner->range.address))
                                       : fmt::format("{}, {}, which", address(), place());
  finding_.message = fmt::format("{} {} {} {} may still be {}", work_on_stream(later), action_of(later.access), memory,
                                 work_on_stream(earlier), activity_of(earlier.access));
  finding_.relate("other-use", work_on_stream(earlier), earlier.access.stack);
  const std::string wait = fmt::format("make {} wait for {}", stream_text(later.stream), stream_text(earlier.stream));
  if (new_owner) {
    relate_new_owner(*new_owner);
    finding_.relate("missing-wait",
                    fmt::format("call record_stream with {} on the old tensor before it is dropped, or {}",
                                stream_text(earlier.stream), wait));
  } else {
    finding_.relate("missing-wait",
                    wait + (finding_.memory == MemoryKind::kTensor ? ", with wait_stream" : ", with an event") +
                        "; or put both on one stream");
    if (finding_.memory != MemoryKind::kTensor && is_null_stream(earlier.stream) != is_null_stream(later.stream))
      finding_.relate("note",
                      "the null stream and a non-blocking one do not wait for each other. A library may need to be "
                      "told its caller's stream");
  }
  relate_uncertainty(uncertainty);
}

}  // namespace hipsentry
