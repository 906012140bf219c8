#include "tracer/checks/phrases.h"

#include <fmt/format.h>

#include "tracer/text.h"

namespace hipsentry {
namespace {

std::string noun_for(MemoryKind kind) {
  if (kind == MemoryKind::kDevice) return "block";
  if (kind == MemoryKind::kMapping || kind == MemoryKind::kTensor) return std::string(name_of(kind));
  return fmt::format("{} block", name_of(kind));
}

bool is_awaited(const Stream& stream, const Model& model, const OpenCall& call) {
  if (stream.runtime != call.caller.runtime) return false;
  const auto among = [&](const Clock& clock) {
    return std::any_of(clock.begin(), clock.end(), [&](const Point& point) { return point.stream == stream.id; });
  };
  if (call.waits_for == Scope::kEvent) {
    const Marker* event = model.streams.event(call.handle);
    return event != nullptr && among(event->clock);
  }
  if (call.waits_for != Scope::kStream) return stream.device == call.caller.device;
  const auto awaited = model.streams.all().find(call.handle);
  return stream.id == call.handle || (awaited != model.streams.all().end() && among(awaited->second.after));
}

}  // namespace

std::string block_text(const Block& block) {
  std::string size = size_text(block.range.size);
  if (size.ends_with("bytes")) size.pop_back();
  const std::string_view number = std::string_view(size).substr(0, size.find_first_of(". "));
  const bool vowel = number.starts_with('8') || number == "11" || number == "18";
  return fmt::format("{} {} {}", vowel ? "an" : "a", size, noun_for(block.kind));
}

std::string place_text(Address address, const Block& block) {
  if (address <= block.range.address) return "the start of " + block_text(block);
  if (address == block.range.end()) return "just past the end of " + block_text(block);
  if (address > block.range.end()) {
    return fmt::format("{} past the end of {}", size_text(address - block.range.end()), block_text(block));
  }
  return fmt::format("{} into {}", size_text(address - block.range.address), block_text(block));
}

std::string freed_text(const FreedBlock& freed, const Site& now) {
  const char* verb = freed.block.kind == MemoryKind::kMapping ? "unmapped" : "freed";
  if (now.time <= freed.free.time) return fmt::format("{} earlier", verb);
  return fmt::format("{} {} earlier", verb, duration_text(now.time - freed.free.time));
}

std::string work_text(const Dictionary& dictionary, const Site& site, KernelId kernel) {
  return kernel != KernelId{} ? dictionary.kernel_name(kernel) : std::string(site.api.text());
}

void point_at(Finding& finding, Address address, const Block& block) {
  finding.address = address;
  finding.block = block.range;
  finding.offset = std::max(address, block.range.address) - block.range.address;
  finding.alloc = block.alloc.stack;
}

void point_at(Finding& finding, Address address, const FreedBlock& freed) {
  point_at(finding, address, freed.block);
  finding.free = freed.free.stack;
}

void relate_unfinished_work(Finding& finding, const Model& model, const Dictionary& dictionary, const OpenCall* call) {
  constexpr size_t kMostListed = 8;
  std::map<uint64_t, std::pair<Work, StreamId>, std::greater<>> newest_first;
  for (const auto& [id, stream] : model.streams.all()) {
    if (call != nullptr && !is_awaited(stream, model, *call)) continue;
    for (const Work& work : Streams::unfinished(stream)) newest_first[work.site.seq] = {work, id};
  }
  size_t listed = 0;
  for (const auto& [seq, entry] : newest_first) {
    if (++listed > kMostListed) break;
    const auto& [work, stream] = entry;
    finding.relate("in-flight",
                   fmt::format("{} on {}", work_text(dictionary, work.site, work.kernel), Streams::describe(stream)),
                   work.site.stack);
  }
}

void relate_earlier_owners(Finding& finding, const Context& context, Range range, const FreedBlock* known) {
  constexpr size_t kMostListed = 3;
  const auto relate_from = [&](const auto& history) {
    size_t listed = 0;
    for (auto entry = history.rbegin(); entry != history.rend() && listed < kMostListed; ++entry) {
      const FreedBlock& freed = *entry;
      if (&freed == known || freed.block.range.size == 0 || !freed.block.range.overlaps(range)) continue;
      ++listed;
      finding.relate("earlier-owner",
                     fmt::format("{} at {}, {}", block_text(freed.block), hex(freed.block.range.address),
                                 freed_text(freed, context.site)),
                     freed.free.stack, freed.block.range.size);
    }
  };
  relate_from(context.model.tensors.latest_freed_in(range, kMostListed));
  relate_from(context.model.blocks.history());
  relate_from(context.model.mappings.history());
}

}  // namespace hipsentry
