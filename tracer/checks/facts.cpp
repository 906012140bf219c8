#include "tracer/checks/facts.h"

namespace hipsentry {
namespace {

bool is_awaited(const Stream& stream, const Model& model, const OpenCall& call) {
  if (stream.runtime != call.caller.runtime) return false;
  const auto among = [&](const Clock& clock) {
    return std::any_of(clock.begin(), clock.end(),
                       [&](const Point& point) { return point.stream == stream.id || point.stream == kEveryStream; });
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

void point_at(Finding& finding, Address address, const Block& block) {
  finding.address = address;
  finding.block = block.range;
  finding.memory = block.kind;
  finding.offset = std::max(address, block.range.address) - block.range.address;
  finding.alloc = block.alloc.stack;
}

void point_at(Finding& finding, Address address, const FreedBlock& freed) {
  point_at(finding, address, freed.block);
  finding.free = freed.free.stack;
}

void point_at(Finding& finding, Address address, const Reservation& reservation) {
  point_at(finding, address, Block{.range = reservation.range, .alloc = reservation.site});
  finding.memory.reset();
}

std::vector<Use> work_in_flight(const Model& model, const OpenCall* call) {
  constexpr size_t kMostListed = 8;
  std::vector<Use> uses;
  for (const auto& [id, stream] : model.streams.all()) {
    if (call != nullptr && !is_awaited(stream, model, *call)) continue;
    for (const Work& work : Streams::unfinished(stream)) uses.push_back({id, work.site, work.kernel});
  }
  std::sort(uses.begin(), uses.end(), [](const Use& a, const Use& b) { return a.site.seq > b.site.seq; });
  uses.resize(std::min(uses.size(), kMostListed));
  return uses;
}

std::vector<EarlierOwner> earlier_owners(const Context& context, Range range, const FreedBlock* known) {
  constexpr size_t kMostOfEachKind = 3;
  std::vector<EarlierOwner> owners;
  const auto add_from = [&](const auto& history) {
    const size_t most = owners.size() + kMostOfEachKind;
    for (auto freed = history.rbegin(); freed != history.rend() && owners.size() < most; ++freed) {
      const Block& block = freed->block;
      if (&*freed != known && block.range.size != 0 && block.range.overlaps(range))
        owners.push_back({block.range, block.kind, age_of(*freed, context), freed->free.stack});
    }
  };
  add_from(context.model.tensors.latest_freed_in(range, kMostOfEachKind));
  add_from(context.model.blocks.history());
  add_from(context.model.mappings.history());
  return owners;
}

void quote_once(Finding& finding, const char* role, const std::string& text) {
  constexpr size_t kMostFacts = 40;
  const auto same = [&](const Related& fact) { return fact.text == text; };
  if (!text.empty() && finding.related.size() < kMostFacts &&
      std::none_of(finding.related.begin(), finding.related.end(), same))
    finding.relate(role, text);
}

}  // namespace hipsentry
