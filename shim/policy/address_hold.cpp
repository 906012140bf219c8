#include "shim/policy/address_hold.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include <deque>

#include "shim/record/call.h"
#include "tracer/system/keep_errno.h"

namespace hipsentry {
namespace {

constexpr uint64_t kMostHeldBytes = uint64_t{4} << 40;  // A thirty-second of the address space.

struct HeldRanges {
  std::mutex mutex;
  std::deque<Range> oldest_first;
  uint64_t bytes = 0;
};

bool address_space_is_limited() {
  rlimit limit{};
  return getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY;
}

bool map_inaccessible(Range range) {
  const KeepErrno keep_errno;
  void* mapped = mmap(range.address.pointer(), range.size, PROT_NONE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0);
  // A kernel before 4.17 takes the address as a hint.
  if (mapped != MAP_FAILED && mapped != range.address.pointer()) munmap(mapped, range.size);
  return mapped == range.address.pointer();
}

}  // namespace

void hold_address(Address address) {
  Recorder* recorder = Recorder::attached();
  if (recorder == nullptr || recorder->options().hold_addresses == 0 || address.page() != address) return;
  const uint64_t size = recorder->inspect([&](Model& model) {
    const FreedBlock* freed = model.blocks.freed_at(address);
    return freed != nullptr && freed->block.range.address == address && freed->keeper == Keeper::kNobody
               ? freed->block.range.size
               : 0;
  });
  if (size == 0 || size > kMostHeldBytes || address_space_is_limited()) return;

  auto& held = immortal<HeldRanges>();
  const Range range{address, round_up(size, kPageSize)};
  Origin origin{.caller = {.tid = thread_id()}, .stack = StackId{}};
  const Lock lock(held.mutex);
  if (!map_inaccessible(range)) return;
  recorder->record(origin, Keep{address, Keeper::kAddressHold});
  held.oldest_first.push_back(range);
  held.bytes += range.size;
  while (held.oldest_first.size() > recorder->options().hold_addresses || held.bytes > kMostHeldBytes) {
    const Range oldest = held.oldest_first.front();
    held.oldest_first.pop_front();
    held.bytes -= oldest.size;
    recorder->record(origin, Keep{oldest.address, Keeper::kNobody});
    munmap(oldest.address.pointer(), oldest.size);
  }
}

}  // namespace hipsentry
