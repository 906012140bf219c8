// The text of the findings about running out of memory.
#include <fmt/format.h>

#include "tracer/base/text.h"
#include "tracer/report/finding_writer.h"
#include "tracer/report/holder_lines.h"

namespace hipsentry {
namespace {

std::string advice_for(const Shortage& shortage) {
  if (shortage.for_addresses) {
    return "a reservation takes the host's address space, not GPU memory: check its size and alignment, ulimit -v and "
           "overcommit";
  }
  return shortage.claimed_success ? "the call returned success, but a null pointer. " + shortage.advice
                                  : shortage.advice;
}

/// Why the allocator found no memory, and what helps.
std::pair<std::string, std::string> cause_of(const FullAllocator& problem) {
  const AllocatorFull& full = problem.figures;
  const uint64_t size = full.size.value_or(0);
  const uint64_t taken = full.allocated.value_or(0) + full.cached.value_or(0);
  const std::string free = full.free ? size_text(*full.free) : "";
  if (full.allocator == AllocatorFull::kQueue) {
    return {"nothing is left for the runtime's own use, such as kernels' scratch memory" +
                (full.free ? " (" + free + " free)" : ""),
            "leave a few GiB of the GPU unallocated, by lowering the framework's memory fraction or its batch"};
  }
  const char* const raise_cap =
      "raise or remove the memory fraction, which set_per_process_memory_fraction or the framework has set";
  if (problem.holders)
    return {fmt::format("the runtime refused nothing, so the process is capped, with {} taken", size_text(taken)),
            raise_cap};
  if (full.cap && taken + size > *full.cap && (!full.free || *full.free >= size)) {
    return {fmt::format("the process is capped at {}{}", size_text(*full.cap),
                        full.free ? ", with " + free + " free on the GPU" : ""),
            raise_cap};
  }
  if (full.size && full.cached && *full.cached >= size && *full.cached > taken / 20) {
    return {fmt::format("the memory is fragmented: the cache has {} unused, in pieces that are too small",
                        size_text(*full.cached)),
            "set PYTORCH_HIP_ALLOC_CONF=expandable_segments:True, or keep tensors' sizes from varying"};
  }
  if (!full.free || !full.total || !full.size) return {"", "hipsentry run shows what holds the memory"};
  if (size > *full.total)
    return {fmt::format("that is more than the GPU's {}", size_text(*full.total)), "check the tensor's shape"};
  // The allocator asks for more than the tensor needs.
  constexpr uint64_t kLargestRounding = 20 << 20;
  if (*full.free >= size + kLargestRounding)
    return {fmt::format("yet {} is free, so the runtime or the driver refused it", free),
            "see hipsentry doctor for the limits"};
  const uint64_t others = *full.total - std::min(*full.total, taken + *full.free);
  const bool is_others = full.allocated && others > taken;
  return {fmt::format("the GPU is full, with {} of {} free{}", free, size_text(*full.total),
                      is_others ? fmt::format("; {} is held outside {}", size_text(others), full.allocator) : ""),
          is_others ? "see which other processes use the GPU"
                    : "use a smaller batch or model, or keep fewer tensors alive"};
}

}  // namespace

void FindingWriter::write(const FullAllocator& problem) {
  const AllocatorFull& full = problem.figures;
  const auto [cause, advice] = cause_of(problem);
  finding_.message =
      fmt::format("{} ran out of memory{}{}{}", full.allocator,
                  full.size ? " for a request of " + size_text(*full.size) : "", cause.empty() ? "" : ": ", cause);
  if (problem.holders) relate_holders(*problem.holders);
  if (full.allocated && !problem.holders)
    finding_.relate("allocated", size_text(*full.allocated) + " in tensors", {}, full.allocated);
  if (full.cached && !problem.holders)
    finding_.relate("cached", size_text(*full.cached) + " unused in the cache", {}, full.cached);
  finding_.relate("advice", advice);
}

void FindingWriter::write(const OutOfMemory& problem) {
  const Shortage& shortage = problem.shortage;
  finding_.message = fmt::format("a request for {} {} failed with {} live", size_text(shortage.size),
                                 shortage.host ? "on the host" : fmt::format("on device {}", shortage.device),
                                 size_text(problem.account.live));
  if (const auto& capacity = shortage.capacity)
    finding_.message += fmt::format(" and {} of {} free", size_text(capacity->free), size_text(capacity->total));
  relate_account(problem.account);
  if (const std::string advice = advice_for(shortage); !advice.empty()) finding_.relate("advice", advice);
}

void FindingWriter::relate_holders(const Holders& holders) {
  constexpr size_t kMostListed = 5;
  std::vector<Holder> lines = by_line(dictionary_, holders.largest);
  // What grows will fill any GPU in the end, however much the weights take.
  const auto grows = [&](const Holder& line) {
    return line.tensors && is_growing(line.eighths) && line.bytes > holders.held / 32;
  };
  std::stable_partition(lines.begin(), lines.end(), grows);
  uint64_t elsewhere = holders.held;
  for (const Holder& line : std::span(lines).first(std::min(lines.size(), kMostListed))) {
    elsewhere -= line.bytes;
    const std::string what = line.tensors
                                 ? count_text(line.count, "tensor")
                                 : fmt::format("{} from {}", count_text(line.count, "block"), line.site.api.text());
    finding_.relate("live",
                    fmt::format("{} in {}{}", size_text(line.bytes), what,
                                grows(line) ? ", made all through the run and kept" : ""),
                    stack_with_own_line(dictionary_, line.site.stack), line.bytes);
  }
  if (elsewhere > 0) finding_.relate("live", size_text(elsewhere) + " from other call sites", {}, elsewhere);
  if (holders.cached == 0) return;
  finding_.relate("cache",
                  fmt::format("{} unused in the allocator's cache{}", size_text(holders.cached),
                              holders.largest_cached < holders.cached
                                  ? ", in fragments of at most " + size_text(holders.largest_cached)
                                  : ""),
                  {}, holders.cached);
}

void FindingWriter::relate_account(const MemoryAccount& account) {
  relate_holders(account.holders);
  const auto line = [&](const char* role, uint64_t bytes, std::string_view text) {
    if (bytes != 0) finding_.relate(role, fmt::format("{} {}", size_text(bytes), text), {}, bytes);
  };
  const std::string chunk = size_text(account.chunk_size);
  line("redirected", account.redirected, "live in system RAM");
  line("pools", account.pooled, "freed, and kept by stream-ordered pools");
  line("quarantine", account.quarantined, "freed, and kept by --quarantine");
  line("held", account.held, "freed, and kept by --hold-memory, which could not give way here");
  line("deferred", account.deferred, "freed, but still held by the runtime");
  line("vmm", account.physical, "in physical allocations for virtual memory");
  line("vmm-released", account.released,
       "released under reservations that are still live; ROCm 7.2 keeps it until they are freed");
  line("runtime", account.internal, "the runtime's own");
  line("pool-heap", account.unused_heap,
       "unused in the heap of the stream-ordered pools; synchronising, or hipMemPoolTrimTo, gives back what it can");
  line("rounding", account.rounding,
       fmt::format("lost to ROCr's rounding: to 4 KiB, and to a multiple of {0} for a block larger than {0}", chunk));
  line("fragments", account.fragments,
       fmt::format("in fragments between small blocks, which keep {} of {} from being released",
                   count_text(account.shared_chunks, "chunk"), chunk));
  line("rest", account.rest, "used by other processes, or by the driver for scratch memory, queues and code");
  if (account.exported > 0) {
    finding_.relate("exported",
                    size_text(account.exported) +
                        " was offered to other processes and then freed; it stays taken while any of them has it open");
  }
}

void FindingWriter::write(const DeferredRelease& problem) {
  finding_.message = fmt::format("{} live; the runtime still holds {} that the program freed", size_text(problem.live),
                                 size_text(problem.deferred));
  relate_work("last-use", problem.last_uses);
  finding_.relate("advice", "synchronising those streams after the free makes the runtime let go; so does --oom-retry");
}

}  // namespace hipsentry
