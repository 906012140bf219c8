// The stream-race between two pieces of work: on live memory, and on a tensor's memory that has been handed out again.
//
// Each stream keeps the accesses of its unfinished work, chained by block. A block has a Use for each stream, with the
// head of that chain. So an access looks only at the other streams that have used its block, and only back to the last
// call that it is ordered after.
#include <utility>

#include "tracer/base/switches.h"
#include "tracer/checks/facts.h"
#include "tracer/checks/pointers.h"
#include "tracer/checks/private_pools.h"

namespace hipsentry {
namespace {

/// Compares one new access with those of one other stream.
class RaceSearch {
 public:
  RaceSearch(const Context& context, const Stream& earlier, const Stream& later, Block& block, const Access& access,
             uint64_t tensor_made)
      : context_(context),
        earlier_(earlier),
        later_(later),
        block_(block),
        access_(access),
        tensor_made_(tensor_made) {}

  void search(const Use& use) {
    constexpr size_t kLongestSearch = 512;
    const uint64_t ordered = context_.model.streams.ordered_until(earlier_, later_);
    const bool reads_count = access_.effect == Effect::kWrite || tensor_made_ > ordered;
    const Access* other = earlier_.access(reads_count ? use.latest_access : use.latest_write);
    const Access* warning = nullptr;
    Uncertainty why = Uncertainty::kNone;
    for (size_t steps = 0; other != nullptr && other->seq > ordered;
         other = earlier_.access(reads_count ? other->previous : other->previous_write)) {
      if (++steps > kLongestSearch) {
        ++context_.model.summary.long_searches;
        break;
      }
      if (!other->range.overlaps(access_.range)) continue;
      const std::optional<Uncertainty> race = is_to_old_tensor(*other) ? judge_reuse(*other) : judge_live(*other);
      if (race == Uncertainty::kNone) return report(*other, *race);
      if (race && warning == nullptr) std::tie(warning, why) = std::pair(other, *race);
    }
    if (warning != nullptr) report(*warning, why);
  }

 private:
  bool is_to_old_tensor(const Access& other) const { return other.in_tensor && other.seq < tensor_made_; }

  Doubt doubt_in(const Access& access) const {
    return refined(access.doubt, access.kernel, access.argument, context_.signatures);
  }

  bool only_reads(const Access& access) const {
    return access.effect == Effect::kRead ||
           (access.effect == Effect::kUnknown && context_.signatures.is_const(access.kernel, access.argument));
  }

  /// Nothing if there is no race. Whoever gets a new tensor will write it, so it does not matter what a kernel does.
  std::optional<Uncertainty> judge_reuse(const Access& other) const {
    if (only_reads(other) && only_reads(access_)) return std::nullopt;
    const std::optional<Block> tensor = context_.model.tensors.live_at(access_.address);
    if (!tensor || is_in_private_pool(context_, block_, tensor->alloc)) return std::nullopt;
    if (other.in_struct || access_.in_struct) return Uncertainty::kStructWord;
    const bool doubtful = doubt_in(other) != Doubt::kNone || doubt_in(access_) != Doubt::kNone;
    return doubtful ? Uncertainty::kMayBeBound : Uncertainty::kNone;
  }

  std::optional<Uncertainty> judge_live(const Access& other) const {
    if (other.effect != Effect::kWrite && access_.effect != Effect::kWrite && !presumably_writes(other))
      return std::nullopt;
    if (other.exact && access_.exact)
      return block_.shared || block_.kind == MemoryKind::kImported ? Uncertainty::kSharedMemory : Uncertainty::kNone;
    const bool meet = other.exact     ? other.range.contains(access_.address)
                      : access_.exact ? access_.range.contains(other.address)
                                      : other.address == access_.address;
    if (!meet || works_on_another_part(other, earlier_) || works_on_another_part(access_, later_)) return std::nullopt;
    if (doubt_in(other) == Doubt::kNone && doubt_in(access_) == Doubt::kNone) return Uncertainty::kKernelsReach;
    ++context_.model.summary.doubtful_ends;
    return std::nullopt;
  }

  /// Kernels that share a plain block often get its start and an offset each, so there it takes a copy to tell.
  bool presumably_writes(const Access& other) const {
    return other.first && (other.in_tensor || access_.exact) && !only_reads(other);
  }

  /// A pipeline copies one part of a buffer on each stream, and then gives a kernel the buffer's start and an offset.
  static bool works_on_another_part(const Access& access, const Stream& stream) {
    constexpr size_t kRecentWrites = 8;
    if (access.exact) return false;
    const Access* write = stream.access(access.previous_write);
    for (size_t i = 0; write != nullptr && i < kRecentWrites; ++i, write = stream.access(write->previous_write)) {
      if (write->exact && access.range.covers(write->range)) return !write->range.contains(access.address);
    }
    return false;
  }

  /// All the work that races with one call site's is one finding: the same wait cures it.
  void report(const Access& other, Uncertainty uncertainty) const {
    constexpr uint64_t kByEarlierWork = uint64_t{1} << 32;
    const Severity severity = uncertainty == Uncertainty::kNone ? Severity::kError : Severity::kWarning;
    if (context_.findings.has_raised(Kind::kStreamRace, severity)) return;
    Finding* finding =
        context_.raise(Kind::kStreamRace, kByEarlierWork | static_cast<uint64_t>(other.stack), uncertainty);
    if (finding == nullptr) return;
    Race race{{other, earlier_.id}, {access_, later_.id}, std::nullopt, uncertainty};
    const std::optional<Block> tensor =
        access_.in_tensor ? context_.model.tensors.live_at(access_.address) : std::nullopt;
    const Address address =
        !other.exact && !is_to_old_tensor(other) ? other.address : std::max(access_.address, other.range.address);
    point_at(*finding, address, tensor ? *tensor : block_);
    if (tensor) finding->segment = block_.range;
    if (is_to_old_tensor(other)) {
      race.new_owner = tensor;
      finding->alloc = {};
      if (const auto old = context_.model.tensors.freed_that_lived_at(other.address, other.seq))
        point_at(*finding, address, *old);
    }
    context_.describe(*finding, {std::move(race)});
  }

  const Context& context_;
  const Stream& earlier_;
  const Stream& later_;
  Block& block_;
  const Access& access_;
  uint64_t tensor_made_;
};

HIPSENTRY_RARE void check_other_streams(const Context& context, const Stream& stream, Block& block,
                                        const Access& access, uint64_t tensor_made) {
  const bool reads_may_count = access.effect == Effect::kWrite || access.in_tensor;
  const auto& streams = context.model.streams.all();
  for (Use& use : block.uses) {
    if (use.stream == stream.id || (reads_may_count ? use.latest_access : use.latest_write) == 0) continue;
    const auto other = streams.find(use.stream);
    if (other != streams.end() && other->second.access(use.latest_access) != nullptr) {
      RaceSearch(context, other->second, stream, block, access, tensor_made).search(use);
    } else {
      use.latest_access = use.latest_write = 0;
    }
  }
}

/// Forgets the uses that matter least, so that no step's time grows with the number of streams.
HIPSENTRY_RARE Use& add_another(const Streams& streams, const Stream& stream, Uses& uses) {
  constexpr size_t kKeptInAnyCase = 4;
  constexpr size_t kMostUses = 64;
  const auto forget_if = [&](auto test) {
    uses.resize(static_cast<size_t>(std::remove_if(uses.begin(), uses.end(), test) - uses.begin()));
  };
  if (uses.size() >= kKeptInAnyCase)
    forget_if([&](const Use& use) { return streams.is_done({use.stream, use.site.seq}); });
  if (uses.size() >= kMostUses)
    forget_if([&](const Use& use) { return streams.is_ordered({use.stream, use.site.seq}, stream); });
  if (uses.size() < kMostUses) return uses.add();
  return *std::min_element(uses.begin(), uses.end(),
                           [](const Use& a, const Use& b) { return a.site.seq < b.site.seq; }) = {};
}

}  // namespace

/// A block keeps the latest use on each stream, except that a surer one stays while it may still be running.
Use& note_use(const Context& context, const Stream& stream, Block& block, KernelId kernel, Trust trust) {
  const bool suspect = trust != Trust::kCertain;
  Use* use = block.uses.find(stream.id);
  if (use == nullptr) {
    use = block.uses.empty() ? &block.uses.add() : &add_another(context.model.streams, stream, block.uses);
  } else if (use->site.seq > stream.done && (use->suspect ? use->likely && trust == Trust::kGuess : suspect)) {
    return *use;
  }
  use->stream = stream.id;
  use->site = context.site;
  use->kernel = kernel;
  use->suspect = suspect;
  use->likely = trust == Trust::kLikely;
  return *use;
}

Access* place_for_access(const Context& context, Stream& stream, Trust trust) {
  const bool counts = trust != Trust::kGuess && !stream.has_unknown_order() && is_on(Switch::kAccesses);
  return counts ? &context.model.streams.add_access(stream) : nullptr;
}

void use_block(const Context& context, Stream& stream, Block& block, KernelId kernel, Trust trust, Access* access,
               uint64_t tensor_made) {
  if (block.kind == MemoryKind::kPool && trust != Trust::kGuess)
    check_allocation_ordered(context, block, stream,
                             trust == Trust::kLikely ? Uncertainty::kStructWord : Uncertainty::kNone);
  Use& use = note_use(context, stream, block, kernel, trust);
  if (access == nullptr) return;
  const Site site = context.site;
  const uint32_t number = stream.newest_access();
  access->seq = site.seq;
  access->api = site.api;
  access->stack = site.stack;
  access->previous = std::exchange(use.latest_access, number);
  access->previous_write = use.latest_write;
  if (access->effect == Effect::kWrite || access->first) use.latest_write = number;
  if (block.uses.size() > 1 && !context.model.summary.from_log)
    check_other_streams(context, stream, block, *access, tensor_made);
}

}  // namespace hipsentry
