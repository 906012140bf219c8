#include "tracer/checks/fault_arguments.h"

namespace hipsentry {

FaultArguments::FaultArguments(Model& model, const Fault& fault, const std::vector<Suspect>& suspects)
    : page_{fault.address.page(), kPageSize}, is_host_memory_(fault.host_memory.value_or(false)) {
  constexpr size_t kMostSuspects = 256;
  for (const Suspect& suspect : std::span(suspects).last(std::min(suspects.size(), kMostSuspects))) {
    const std::vector<SuspectArgument> arguments = arguments_of(model, suspect);
    all_.insert(all_.end(), arguments.begin(), arguments.end());
  }
  // A copy engine's work shows in no queue of kernels. The model takes such a copy for done once its call has returned,
  // though it need not be, so it also counts if no kernel has come since.
  for (const auto& [id, stream] : model.streams.all()) {
    for (const Access& stray : stream.strays) {
      if (stray.exact && stray.seq > std::min(stream.done, model.summary.last_kernel))
        all_.push_back({{.work = {id, {.seq = stray.seq, .api = stray.api, .stack = stray.stack}}}, stray});
    }
  }
}

const SuspectArgument* FaultArguments::pageable_side() const {
  const SuspectArgument* found = nullptr;
  for (const SuspectArgument& one : all_) {
    if (one.memory || !one.access.exact || !one.access.range.overlaps(page_)) continue;
    if (found == nullptr || one.access.seq < found->access.seq) found = &one;
  }
  // A kernel that was given this very memory is the likelier cause.
  const SuspectArgument* given = found != nullptr ? pointing_into(found->access.range) : nullptr;
  return given == nullptr ? found : nullptr;
}

const SuspectArgument* FaultArguments::pointing_into(Range range) const {
  const auto found = std::find_if(all_.begin(), all_.end(), [&](const SuspectArgument& one) {
    return !one.access.exact && range.contains(one.access.address);
  });
  return found != all_.end() ? &*found : nullptr;
}

std::optional<FaultArguments::Wrap> FaultArguments::wrapped() const {
  for (const uint64_t element_size : {1U, 2U, 4U, 8U, 16U}) {
    const uint64_t period = element_size << 32;
    for (const SuspectArgument& one : all_) {
      if (!one.memory || one.access.exact || !one.memory->range.contains(page_.address + period)) continue;
      // A short way below the pointer, a negative index is likelier than one that has wrapped nearly all the way.
      const uint64_t below = one.access.address - page_.address;
      if (below > period / 16 && below <= period / 2 + kPageSize) return Wrap{&one, element_size};
    }
  }
  return std::nullopt;
}

uint64_t FaultArguments::distance_to(const SuspectArgument& argument) const {
  const Range range = argument.memory ? argument.memory->range : argument.access.range;
  if (range.overlaps(page_)) return 0;
  return page_.address >= range.end() ? page_.address - range.end() : range.address - page_.end();
}

const SuspectArgument* FaultArguments::nearest() const {
  constexpr uint64_t kLargestHostBuffer = 1 << 30;
  const SuspectArgument* best = nullptr;
  for (const SuspectArgument& one : all_) {
    if (one.access.exact) continue;
    const uint64_t distance = distance_to(one);
    const bool reaches =
        distance == 0 || (is_host_memory_ && one.access.address < page_.address && distance < kLargestHostBuffer);
    if (!one.memory && !reaches) continue;
    // A less sure suspect has to be right beside the page, where the surer one is not.
    const bool is_less_sure = best != nullptr && one.suspect.naming > best->suspect.naming;
    if (best == nullptr ||
        (is_less_sure ? distance < kPageSize && distance_to(*best) >= kPageSize : distance < distance_to(*best)))
      best = &one;
  }
  return best;
}

}  // namespace hipsentry
