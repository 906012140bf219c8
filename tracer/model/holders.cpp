#include "tracer/model/holders.h"

#include <bit>

#include "tracer/model/model.h"

namespace hipsentry {

bool is_for_gpu(const Block& block) {
  return block.kind == MemoryKind::kDevice || block.kind == MemoryKind::kPool || block.kind == MemoryKind::kManaged ||
         block.kind == MemoryKind::kMapping || block.kind == MemoryKind::kGraph;
}

namespace {

class Census {
 public:
  Census(Model& model, const HoldersQuery& query)
      : model_(model), query_(query), result_{model.summary.last.seq, model.summary.last.time} {}

  Holders take() {
    for (BlockTable* table : {&model_.blocks, &model_.mappings}) {
      table->each_live([&](const Block& block) {
        if (query_.counts ? query_.counts(block) : is_for_gpu(block))
          block.has_tensors || block.for_tensors ? add_segment(block) : add(block);
      });
    }
    for (const auto& [stack, holder] : by_stack_) result_.largest.push_back(holder);
    std::sort(result_.largest.begin(), result_.largest.end(), [](const Holder& a, const Holder& b) {
      return std::pair(b.bytes, a.site.seq) < std::pair(a.bytes, b.site.seq);
    });
    result_.largest.resize(std::min(result_.largest.size(), query_.most));
    result_.largest.shrink_to_fit();
    return std::move(result_);
  }

 private:
  void add(const Block& block) {
    const bool is_tensor = block.kind == MemoryKind::kTensor;
    Holder& holder = by_stack_[static_cast<uint64_t>(block.alloc.stack) * 2 + (is_tensor ? 1 : 0)];
    if (holder.count++ == 0 || block.alloc.seq < holder.site.seq) holder.site = block.alloc;
    holder.tensors = is_tensor;
    holder.bytes += block.range.size;
    if (block.alloc.seq <= query_.lasting_since) holder.lasting += block.range.size;
    holder.eighths |= static_cast<uint8_t>(1U << std::min<uint64_t>(block.alloc.seq / (result_.seq / 8 + 1), 7));
    result_.held += block.range.size;
    ++result_.count;
  }

  /// A tensor may span several mappings, and counts in the first.
  void add_segment(const Block& segment) {
    ++result_.segments;
    Address next = segment.range.address;
    model_.tensors.each_live_in(segment.range, [&](const Block& tensor) {
      if (tensor.range.address >= segment.range.address) add(tensor);
      add_cached(next, tensor.range.address);
      next = tensor.range.end();
    });
    add_cached(next, segment.range.end());
  }

  void add_cached(Address start, Address end) {
    if (end <= start) return;
    result_.cached += end - start;
    result_.largest_cached = std::max(result_.largest_cached, end - start);
  }

  Model& model_;
  const HoldersQuery& query_;
  Holders result_;
  std::unordered_map<uint64_t, Holder> by_stack_;
};

}  // namespace

Holders holders_in(Model& model, const HoldersQuery& query) { return Census(model, query).take(); }

bool is_growing(uint8_t eighths) {
  constexpr uint8_t kLastQuarter = 0xc0;
  return std::popcount(eighths) >= 4 && (eighths & kLastQuarter) != 0;
}

}  // namespace hipsentry
