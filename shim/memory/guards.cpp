#include "shim/memory/guards.h"

#include <fmt/format.h>

#include "shim/memory/inaccessible.h"
#include "shim/process/messages.h"
#include "tracer/base/text.h"
#include "tracer/system/small_files.h"

namespace hipsentry {
namespace {

/// Each takes two mappings, and half of the process's are left for other things.
uint64_t most_guarded_blocks(const Options& options) {
  constexpr uint64_t kLinuxDefault = 65530;
  if (options.guard == Guard::kOff) return 0;
  return leading_number(read_small_file(options.system_root + "/proc/sys/vm/max_map_count")).value_or(kLinuxDefault) /
         4;
}

/// Libraries choose their code by a pointer's alignment. A size that is a multiple of 16 keeps the largest that it has
/// itself, up to 256, by ending at a page's end.
uint64_t aligned_size(uint64_t size) { return round_up(size, 16); }

}  // namespace

Guards::Guards(const Options& options, const GpuRuntime& gpu, SharedPolicies& shared)
    : side_(options.guard),
      redzone_(options.guard == Guard::kBefore ? options.redzone : 0),
      most_blocks_(most_guarded_blocks(options)),
      gpu_(gpu),
      shared_(shared) {}

void Guards::explain_once(const EventLog& log, std::atomic<bool>& done, const std::string& reason) {
  if (done.exchange(true)) return;
  const std::string text = "some blocks and tensors are not guarded: " + reason;
  inform(text);
  log.record(Notice{text});
}

uint64_t Guards::memory_for(const EventLog& log, const DevicePlan& plan, uint64_t size) {
  constexpr uint64_t kLargestBlock = uint64_t{1} << 46;
  if (plan.total == 0 || size > kLargestBlock) return 0;
  if (plan.guard_unit == 0) {
    explain_once(log, explained_device_, "the runtime cannot leave gaps between them, or was started before hipsentry");
    return 0;
  }
  const uint64_t memory = round_up(aligned_size(size) + redzone_, plan.guard_unit);
  // A runtime rounds each block up to pages in any case.
  if (plan.guard_unit == kPageSize || wasted_ + (memory - size) <= plan.total / 16) return memory;
  explain_once(log, explained_memory_,
               fmt::format("each takes a multiple of {}, and that has wasted a sixteenth of the GPU's memory",
                           size_text(plan.guard_unit)));
  return 0;
}

bool Guards::has_mappings_left(const EventLog& log) {
  if (blocks_ < most_blocks_) return true;
  explain_once(log, explained_mappings_, fmt::format("vm.max_map_count leaves room for {} guards", most_blocks_));
  return false;
}

void Guards::adopt(ManagedBlock& block) {
  ++blocks_;
  if (!gpu_.leaves_gaps_around_blocks() || address_space_is_limited()) return;
  // The driver keeps its own allocations out of the gap, but any other mapping could land there.
  for (const uint64_t size : {kGap, kPageSize}) {
    const Range gap{side_ == Guard::kAfter ? block.memory.end() : block.memory.address - size, size};
    if (!map_inaccessible(gap)) continue;
    block.gap = gap;
    return;
  }
}

int Guards::free(const ManagedBlock& block) {
  const int status = gpu_.free_between_gaps(block.memory, block.device);
  if (status == kSuccess) forget(block);
  return status;
}

void Guards::forget(const ManagedBlock& block) {
  --blocks_;
  shared_.ram.give_back(block.system_ram);
  if (block.gap.size != 0) munmap(block.gap.address.pointer(), block.gap.size);
}

uint64_t Guards::place(ManagedBlock& block, uint64_t size) {
  block.range = {side_ == Guard::kAfter ? block.memory.end() - aligned_size(size) : block.memory.address, size};
  wasted_ += block.memory.size - size;
  return aligned_size(size) - size + redzone_;
}

}  // namespace hipsentry
