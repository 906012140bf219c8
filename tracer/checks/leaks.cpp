// What is still allocated at a normal exit: leak.
#include "tracer/checks/facts.h"

namespace hipsentry {

void report_leaks(const Context& context) {
  constexpr uint64_t kCache = uint64_t{1} << 33;
  Model& model = context.model;
  const auto counts = [&](const Block& block) {
    return (block.kind <= MemoryKind::kPool || block.has_tensors) && block.alloc.seq > model.summary.inherited_until;
  };
  std::map<uint64_t, Block> firsts;
  const Holders holders = holders_in(model, {.counts = counts});
  for (const Holder& holder : holders.largest) firsts[holder.site.seq];
  const auto note_if_first = [&](const Block& block) {
    if (const auto first = firsts.find(block.alloc.seq); first != firsts.end()) first->second = block;
  };
  model.blocks.each_live(note_if_first);
  model.tensors.each_live_in({{}, UINT64_MAX}, note_if_first);
  for (const Holder& holder : holders.largest) {
    if (Finding* finding = context.findings.raise(Kind::kLeak, static_cast<uint64_t>(holder.site.stack), holder.site)) {
      const Block& first = firsts[holder.site.seq];
      point_at(*finding, first.range.address, first);
      finding->use = {};
      finding->count = holder.count;
      context.describe(*finding,
                       {Leak{holder.count, holder.bytes, holder.tensors ? Leak::Of::kTensors : Leak::Of::kBlocks}});
    }
  }
  if (Finding* finding = holders.cached > 0
                             ? context.findings.raise(Kind::kLeak, kCache, {context.site.seq, context.site.time})
                             : nullptr)
    context.describe(*finding, {Leak{holders.segments, holders.cached, Leak::Of::kCache}});
}

}  // namespace hipsentry
