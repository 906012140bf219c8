#include "tracer/checks/suspects.h"

#include <bit>

namespace hipsentry {
namespace {

Suspect suspect_for(const Stream& stream, const Work& work, Naming naming) {
  return {{stream.id, work.site, work.kernel}, naming, work.blocks};
}

std::span<const Access> accesses_of_call(const std::vector<Access>& accesses, uint64_t seq) {
  const auto first =
      std::partition_point(accesses.begin(), accesses.end(), [&](const Access& one) { return one.seq < seq; });
  return {first, std::find_if(first, accesses.end(), [&](const Access& one) { return one.seq != seq; })};
}

/// A graph's launch has no kernel of its own, but its accesses have their nodes'.
bool is_launch_of(const Stream& stream, const Work& work, const Dispatch& packet) {
  const std::span<const Access> accesses = accesses_of_call(stream.accesses, work.site.seq);
  const auto is_in_packet = [&](const Access& access) {
    const auto same = [&](const Argument& one) { return one.address == access.address; };
    return access.kernel == packet.kernel &&
           (packet.args.empty() || std::any_of(packet.args.begin(), packet.args.end(), same));
  };
  if (work.kernel == KernelId{}) return std::any_of(accesses.begin(), accesses.end(), is_in_packet);
  return work.kernel == packet.kernel && std::all_of(accesses.begin(), accesses.end(), is_in_packet);
}

/// Launches that look the same are told apart by how many more of them the queue has.
std::optional<Suspect> launch_of(const Model& model, const Dispatch& packet) {
  std::vector<Suspect> alike;
  for (const auto& [id, stream] : model.streams.all()) {
    for (const Work& work : Streams::unfinished(stream)) {
      if (packet.kernel != KernelId{} && is_launch_of(stream, work, packet))
        alike.push_back(suspect_for(stream, work, packet.passed ? Naming::kBesideQueue : Naming::kQueue));
    }
  }
  if (alike.empty() || (packet.passed && packet.repeats >= alike.size())) return std::nullopt;
  std::sort(alike.begin(), alike.end(),
            [](const Suspect& a, const Suspect& b) { return a.work.site.seq > b.work.site.seq; });
  Suspect suspect = alike[std::min<size_t>(packet.repeats, alike.size() - 1)];
  suspect.work.kernel = packet.kernel;
  return suspect;
}

/// The first unfinished work of each stream. Nothing unless every busy stream has said where it is.
std::vector<Suspect> suspects_by_breadcrumbs(const Model& model, std::span<const Dispatch> dispatches) {
  std::vector<Suspect> suspects;
  for (const auto& [id, stream] : model.streams.all()) {
    const std::span<const Work> left = Streams::unfinished(stream);
    if (left.empty()) continue;
    if (!stream.exactly_done || stream.forgotten > stream.done) return {};
    if (model.streams.is_waiting(stream, left.front().site.seq)) continue;
    Suspect& suspect = suspects.emplace_back(suspect_for(stream, left.front(), Naming::kBreadcrumbs));
    for (const Dispatch& packet : dispatches) {
      if (!packet.passed && is_launch_of(stream, left.front(), packet)) suspect.work.kernel = packet.kernel;
    }
  }
  return suspects;
}

std::optional<SuspectArgument> unwritten_input_of(const Context& context, const Suspect& suspect) {
  const std::vector<SuspectArgument> arguments = arguments_of(context.model, suspect);
  for (const SuspectArgument& one : arguments) {
    const Access& access = one.access;
    if (access.unwritten && !access.exact && one.memory &&
        (access.effect == Effect::kRead || context.signatures.is_const(access.kernel, access.argument)))
      return one;
  }
  return std::nullopt;
}

}  // namespace

std::vector<Suspect> find_suspects(const Model& model, std::span<const Dispatch> dispatches) {
  constexpr size_t kMostDispatches = 256;
  dispatches = dispatches.first(std::min(dispatches.size(), kMostDispatches));
  std::vector<Suspect> suspects = suspects_by_breadcrumbs(model, dispatches);
  for (const Dispatch& packet : suspects.empty() ? dispatches : std::span<const Dispatch>()) {
    if (const std::optional<Suspect> launch = launch_of(model, packet)) suspects.push_back(*launch);
  }
  if (suspects.empty()) {
    for (const auto& [id, stream] : model.streams.all()) {
      for (const Work& work : Streams::unfinished(stream))
        suspects.push_back(suspect_for(stream, work, Naming::kInFlight));
    }
  }
  std::sort(suspects.begin(), suspects.end(), [](const Suspect& a, const Suspect& b) {
    return std::pair(a.naming, a.work.site.seq) < std::pair(b.naming, b.work.site.seq);
  });
  return suspects;
}

std::vector<SuspectArgument> arguments_of(Model& model, const Suspect& suspect) {
  const Stream& stream = model.streams.all().at(suspect.work.stream);
  const auto is_suspects = [&](const Access& access) {
    return suspect.work.kernel == KernelId{} || access.kernel == suspect.work.kernel;
  };
  std::vector<SuspectArgument> arguments;
  for (const Access& access : accesses_of_call(stream.accesses, suspect.work.site.seq)) {
    if (!is_suspects(access)) continue;
    std::optional<Block> memory;
    if (access.in_tensor) {
      // The host is often far ahead, and the tensor gone.
      memory = model.tensors.live_at(access.address);
      if (!memory || memory->alloc.seq >= access.seq) {
        const std::optional<FreedBlock> old = model.tensors.freed_that_lived_at(access.address, access.seq);
        memory = old ? old->block : Block{.range = access.range, .kind = MemoryKind::kTensor};
      }
    } else if (const Block* live = model.live_at(access.address)) {
      memory = *live;
    } else if (const FreedBlock* freed = model.blocks.freed_at(access.address)) {
      memory = freed->block;
    }
    if (memory) arguments.push_back({suspect, access, NamedMemory{memory->range, memory->kind, memory->alloc}});
  }
  for (const Access& stray : accesses_of_call(stream.strays, suspect.work.site.seq)) {
    if (is_suspects(stray)) arguments.push_back({suspect, stray});
  }
  return arguments;
}

Culprit name_culprit(const Context& context, const std::vector<Suspect>& suspects,
                     const std::optional<Suspect>& chosen) {
  constexpr size_t kMostOthers = 8;
  Culprit culprit{.named = chosen};
  if (suspects.empty()) return culprit;
  const bool stands_out = suspects.size() == 1 || suspects[0].naming < suspects[1].naming;
  if (!chosen && stands_out) culprit.named = suspects[0];
  for (const Suspect& one : suspects) {
    const bool is_named = culprit.named && culprit.named->work.site.seq == one.work.site.seq;
    if (!is_named && one.naming != Naming::kInFlight && culprit.others.size() < kMostOthers)
      culprit.others.push_back(one);
  }
  if (culprit.named) culprit.unwritten = unwritten_input_of(context, *culprit.named);
  return culprit;
}

void guess_overrun_argument(const Context& context, Culprit& culprit, Finding& finding) {
  constexpr size_t kMostListed = 6;
  Model& model = context.model;
  if (!culprit.named || culprit.named->work.kernel == KernelId{}) return;
  std::vector<SuspectArgument>& guarded = culprit.guarded;
  for (const SuspectArgument& one : arguments_of(model, *culprit.named)) {
    const Block* block = model.blocks.live_at(one.access.address);
    const auto same = [&](const SuspectArgument& other) {
      return other.access.range.address == one.access.range.address;
    };
    if (one.memory && block != nullptr && block->guarded && !block->has_tensors == !block->for_tensors &&
        std::none_of(guarded.begin(), guarded.end(), same))
      guarded.push_back(one);
  }
  // A grid that is too large for its data leaves each block no round share. Of those, an output is the likelier.
  const auto rank = [blocks = std::max(culprit.named->blocks, 1U)](const SuspectArgument& one) {
    const uint64_t size = one.memory->range.size;
    const bool fits_grid = size % blocks == 0 && std::has_single_bit(size / blocks);
    const bool is_output = one.access.effect == Effect::kWrite || one.access.unwritten;
    return std::tuple(fits_grid, !is_output, size);
  };
  std::stable_sort(guarded.begin(), guarded.end(), [&](const auto& a, const auto& b) { return rank(a) < rank(b); });
  guarded.resize(std::min(guarded.size(), kMostListed));
  if (guarded.empty()) return;
  culprit.guards_before = model.summary.mode.guard == "before";
  finding.block = guarded.front().memory->range;
  finding.memory = guarded.front().memory->kind;
  finding.alloc = guarded.front().memory->alloc.stack;
}

Culprit guess_from_last_launch(const Model& model, Finding& finding) {
  Culprit culprit;
  uint64_t launch_before = 0;
  for (const auto& [id, stream] : model.streams.all()) {
    for (const Work& work : Streams::unfinished(stream)) {
      if (work.site.seq == model.summary.last_kernel) culprit.last_launch = Use{id, work.site, work.kernel};
      if (work.site.seq < model.summary.last_kernel) launch_before = std::max(launch_before, work.site.seq);
    }
    launch_before =
        std::max(launch_before, stream.done < model.summary.last_kernel ? std::max<uint64_t>(stream.done, 1) - 1 : 0);
  }
  if (!culprit.last_launch || model.blocks.history().empty() || finding.address) return culprit;
  const FreedBlock& freed = model.blocks.history().back();
  if (freed.free.seq <= launch_before || freed.free.seq > model.summary.last_kernel) return culprit;
  culprit.freed_before_launch = freed;
  finding.use = culprit.last_launch->site.stack;
  finding.free = freed.free.stack;
  finding.alloc = freed.block.alloc.stack;
  return culprit;
}

}  // namespace hipsentry
