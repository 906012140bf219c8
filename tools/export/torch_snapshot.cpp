// The layout is that of torch.cuda.memory._snapshot(). Blocks are its segments and tensors are its blocks; where no
// tensor was seen, each block is both.
#include <utility>

#include "tools/analysis/replaying.h"
#include "tools/export/exporters.h"
#include "tracer/base/text.h"
#include "tracer/report/places.h"

namespace hipsentry {
namespace {

/// Writes only the opcodes that the viewer's own unpickler knows.
class Pickle {
 public:
  void open_list() { bytes += ']'; }
  /// One at a time: the viewer runs out of stack on a long run of items.
  void append() { bytes += 'a'; }
  void open_dict() { bytes += "}("; }
  void close_dict() { bytes += 'u'; }

  void put(std::string_view text) { put_sized('X', text.size(), 4).append(text); }
  void put(uint64_t number) { number <= INT32_MAX ? put_sized('J', number, 4) : put_sized('\x8a', number << 8 | 7, 8); }

  template <class T>
  void put(std::string_view key, const T& value) {
    put(key);
    put(value);
  }

  /// Writes the value once for each key, and refers back to it after that.
  template <class Write>
  void put_shared(uint64_t key, Write write) {
    const auto [entry, fresh] = memo_.try_emplace(key, memo_.size());
    if (!fresh) return void(put_sized('j', entry->second, 4));
    write();
    bytes += '\x94';
  }

  std::string bytes = "\x80\x04";

 private:
  std::string& put_sized(char opcode, uint64_t value, int size) {
    bytes += opcode;
    for (int i = 0; i < size; ++i) bytes += static_cast<char>(value >> (8 * i));
    return bytes;
  }

  std::unordered_map<uint64_t, size_t> memo_;
};

class Snapshot {
 public:
  Snapshot(const ProcessReport& process, Symbolizer& symbolizer)
      : replay_(open_replay(process.replay->trace)),
        symbolizer_(symbolizer),
        has_tensors_(process.model().summary.tensors > 0) {
    run_replay(*replay_, {.observe = [this](const Record& record) { observe(record); }});
  }

  std::string pickled() {
    out_.open_dict();
    out_.put("segments");
    out_.open_list();
    for (const BlockTable* table : {&model().blocks, &model().mappings}) {
      for (const Block& block : table->live()) {
        if (is_segment(block)) put_segment(block);
      }
    }
    out_.put("device_traces");
    out_.open_list();
    for (const auto& actions : actions_) {
      out_.open_list();
      for (const Action& action : actions) put_action(action);
      out_.append();
    }
    out_.close_dict();
    return out_.bytes + ".";
  }

 private:
  struct Action {
    const char* name;
    Range range;
    Site site;
  };

  Model& model() { return replay_->checker.model(); }
  static bool is_segment(const Block& block) {
    return block.kind != MemoryKind::kHost && block.kind != MemoryKind::kRegistered && block.device >= 0;
  }

  void note(const char* action, const Block& block, const Site& site) {
    constexpr size_t kMostActions = 1 << 20;
    const auto device = static_cast<uint8_t>(block.device);
    actions_.resize(std::max<size_t>(actions_.size(), device + 1U));
    actions_[device].push_back({action, block.range, site});
    if (actions_[device].size() > kMostActions) actions_[device].pop_front();
  }

  void made(const Block* block, const Site& site) {
    if (block == nullptr || block->alloc.seq + 1 < site.seq || !is_segment(*block)) return;
    if (block->kind != MemoryKind::kTensor) note("segment_alloc", *block, site);
    if (block->kind == MemoryKind::kTensor || !has_tensors_) note("alloc", *block, site);
  }

  void ended(const FreedBlock& freed) {
    const Block& block = freed.block;
    if (!is_segment(block)) return;
    if (block.kind == MemoryKind::kTensor || !has_tensors_) {
      note("free_requested", block, freed.free);
      note("free_completed", block, freed.free);
    }
    if (block.kind != MemoryKind::kTensor) note("segment_free", block, freed.free);
  }

  void observe(const Record& record) {
    if (const auto* alloc = std::get_if<Alloc>(&record.event))
      made(model().blocks.live_at(alloc->address), record.site);
    if (const auto* alloc = std::get_if<TensorAlloc>(&record.event)) {
      if (const std::optional<Block> tensor = model().tensors.live_at(alloc->address)) made(&*tensor, record.site);
    }
    if (const auto* free = std::get_if<TensorFree>(&record.event)) {
      const std::optional<FreedBlock> tensor = model().tensors.freed_at(free->address);
      if (tensor && tensor->free.seq == record.site.seq) ended(*tensor);
    }
    // A mapping takes effect when its call returns.
    if (const auto* map = std::get_if<VmmMap>(&record.event)) mapped_ = map->address;
    if (std::holds_alternative<Return>(record.event))
      made(model().mappings.live_at(std::exchange(mapped_, {})), record.site);
    for (const BlockTable* table : {&model().blocks, &model().mappings}) {
      const auto& history = table->history();
      uint64_t& noted = noted_[table];
      for (auto entry = history.rbegin(); entry != history.rend(); ++entry) {
        const FreedBlock& freed = *entry;
        if (freed.free.seq <= noted || freed.free.seq < replay_->first_seq) break;
        ended(freed);
      }
      if (!history.empty()) noted = history.back().free.seq;
    }
  }

  void put_frames(StackId stack) {
    out_.put("frames");
    out_.put_shared(static_cast<uint64_t>(stack), [&] {
      symbolizer_.resolve(replay_->dictionary, stack);
      out_.open_list();
      for (const Place& place : places_of(replay_->dictionary, stack)) {
        out_.open_dict();
        out_.put("filename", printable(place.source.file.empty() ? place.module : place.source.file));
        out_.put("line", uint64_t{place.source.line});
        out_.put("name", printable(place.source.function));
        out_.close_dict();
        out_.append();
      }
    });
  }

  void put_action(const Action& action) {
    out_.open_dict();
    out_.put("action", std::string_view(action.name));
    out_.put("addr", action.range.address.value);
    out_.put("size", action.range.size);
    out_.put("stream", uint64_t{0});
    out_.put("time_us", static_cast<uint64_t>(replay_->trace.header.start + action.site.time / 1000));
    put_frames(action.site.stack);
    out_.close_dict();
    out_.append();
  }

  void put_piece(Range range, const Block* owner) {
    if (range.size == 0) return;
    out_.open_dict();
    out_.put("address", range.address.value);
    out_.put("size", range.size);
    out_.put("requested_size", range.size);
    out_.put("state", std::string_view(owner != nullptr ? "active_allocated" : "inactive"));
    put_frames(owner != nullptr ? owner->alloc.stack : StackId{});
    out_.close_dict();
    out_.append();
  }

  void put_segment(const Block& segment) {
    const Range whole = segment.range;
    out_.open_dict();
    out_.put("blocks");
    out_.open_list();
    Address next = whole.address;
    uint64_t active = 0;
    const auto put_owned = [&](const Block& owner) {
      const Address start = std::max(owner.range.address, next);
      put_piece({next, start - next}, nullptr);
      next = std::min(owner.range.end(), whole.end());
      put_piece({start, next - start}, &owner);
      active += next - start;
    };
    has_tensors_ ? model().tensors.each_live_in(whole, put_owned) : put_owned(segment);
    put_piece({next, whole.end() - next}, nullptr);
    out_.put("device", static_cast<uint64_t>(segment.device));
    out_.put("address", whole.address.value);
    out_.put("total_size", whole.size);
    for (const std::string_view key : {"allocated_size", "active_size", "requested_size"}) out_.put(key, active);
    out_.put("stream", uint64_t{0});
    out_.put("segment_type", std::string_view("large"));
    put_frames(segment.alloc.stack);
    out_.close_dict();
    out_.append();
  }

  std::unique_ptr<Replay> replay_;
  Symbolizer& symbolizer_;
  bool has_tensors_;
  std::vector<std::deque<Action>> actions_{1};
  std::map<const BlockTable*, uint64_t> noted_;
  Address mapped_;
  Pickle out_;
};

}  // namespace

std::string torch_snapshot(const ProcessReport& process, Symbolizer& symbolizer) {
  return Snapshot(process, symbolizer).pickled();
}

}  // namespace hipsentry
