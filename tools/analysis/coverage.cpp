// What a report says was checked, and what was not.
#include <fmt/format.h>

#include <cmath>

#include "tools/analysis/report.h"
#include "tracer/base/text.h"

namespace hipsentry {
namespace {

void describe_guards(const Summary& all, std::vector<std::string>& lines) {
  if (all.mode.guard.empty()) {
    lines.emplace_back("Accesses inside a kernel are not seen unless they fault. --deep makes an overrun fault.");
    return;
  }
  lines.push_back(fmt::format(
      "Guards were {} {} of {}{}. An access that jumps the guard, or leaves by the other end, may not be seen.",
      all.mode.guard == "after" ? "behind" : "before", all.guarded_blocks, count_text(all.blocks, "block"),
      all.tensors == 0 ? "" : fmt::format(" and {} of {}", all.guarded_tensors, count_text(all.tensors, "tensor"))));
  if (all.guarded_blocks < all.blocks)
    lines.emplace_back(
        "Blocks are not guarded if they are managed, from a pool of the program's own, made by a graph, or past a "
        "limit.");
  if (all.guarded_tensors < all.tensors) {
    lines.emplace_back(
        "Tensors are not guarded if they are pinned, made during a capture, in a private pool such as torch.compile's "
        "for its graphs, "
        "from another allocator or its raw interface, or past a limit.");
  }
  if (all.guarded_tensors > 0)
    lines.emplace_back(
        "A guarded tensor's memory waits for all streams before it is reused, so a missing record_stream is not seen.");
}

}  // namespace

std::vector<std::string> Report::coverage() const {
  if (processes.empty()) return {};
  Summary all;
  for (const ProcessReport& process : processes) {
    const Summary& one = process.model().summary;
    all.api_calls += one.api_calls;
    all.driver_allocations += one.driver_allocations;
    all.launches += one.launches;
    all.opaque_launches += one.opaque_launches;
    all.tensors += one.tensors;
    all.blocks += one.blocks;
    all.guarded_blocks += one.guarded_blocks;
    all.guarded_tensors += one.guarded_tensors;
    if (!one.mode.guard.empty()) all.mode.guard = one.mode.guard;
    all.reuses += one.reuses;
    all.doubtful_ends += one.doubtful_ends;
    all.long_searches += one.long_searches;
    all.from_log |= one.from_log;
  }
  std::vector<std::string> lines;
  if (all.from_log && all.api_calls == 0) return {"The log has no calls, so none was checked."};
  if (all.api_calls == 0) {
    lines.push_back(fmt::format("No HIP call was seen, so no call was checked; {} at the HSA level were recorded.",
                                count_text(all.driver_allocations, "allocation")));
  } else if (all.launches == 0) {
    lines.push_back(fmt::format("Checked {}, none of them a kernel launch.", count_text(all.api_calls, "call")));
  } else {
    const uint64_t decoded = all.launches - std::min(all.launches, all.opaque_launches);
    // Rounded down, so that 100% means all.
    lines.push_back(
        fmt::format("Checked {}. Kernel arguments were decoded for {} of {} ({:g}%).",
                    count_text(all.api_calls, "call"), decoded, count_text(all.launches, "launch"),
                    std::floor(1000.0 * static_cast<double>(decoded) / static_cast<double>(all.launches)) / 10));
  }
  lines.push_back(all.tensors > 0
                      ? fmt::format("Tensors were visible: {} inside their segments.", all.tensors)
                      : "Tensors were not visible, so misuse inside a caching allocator's segments was not checked.");
  if (all.reuses > 0) {
    lines.push_back(
        fmt::format("Freed addresses were handed out again by {}, so a stale pointer to those looked valid. "
                    "--hold-memory and --hold-addresses say how much is kept from reuse on ROCm.",
                    count_text(all.reuses, "allocation")));
  }
  if (all.doubtful_ends > 0) {
    lines.push_back(
        fmt::format("Not judged: {} that may be the end of one block, or a wrong use of the next. "
                    "--redzone 64 keeps blocks apart, except in pools.",
                    count_text(all.doubtful_ends, "kernel argument")));
  }
  if (all.from_log) {
    lines.emplace_back("A log has no events or waits, so races were not checked.");
  } else if (all.api_calls > 0) {
    lines.emplace_back(
        "Races not seen: with the host or another process, inside one graph, through pointers kept in GPU memory, and "
        "between two kernels on live memory unless one is known to write it.");
  }
  if (all.long_searches > 0) {
    lines.push_back(fmt::format("Another stream was so far behind that {} met only its latest work.",
                                count_text(all.long_searches, "race check")));
  }
  describe_guards(all, lines);
  return lines;
}

}  // namespace hipsentry
