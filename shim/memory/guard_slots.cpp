#include "shim/memory/guard_slots.h"

#include <utility>

#include "shim/interpose/fork_shield.h"

namespace hipsentry {

/// Pool blocks are kept from reuse for a while, as they are without guards, so that a stale pointer is recognised.
bool GuardSlots::is_fresh_pool_block(const Slot& slot) const {
  constexpr uint64_t kUsualHold = 16 << 20;
  const uint64_t hold = options_.hold_addresses == 0 ? 0 : options_.hold_memory.value_or(kUsualHold);
  return slot.key.use == Use::kPoolBlocks && freed_bytes_ - slot.freed_before <= hold;
}

std::optional<ManagedBlock> GuardSlots::take_finished(Key key, uint64_t finished_before, bool& blocked) {
  const Lock lock(mutex_);
  const Key largest{key.stream, key.use, key.size + key.size / 8};
  for (auto entry = idle_.lower_bound(key); entry != idle_.end() && entry->first <= largest; ++entry) {
    const Slot& oldest = entry->second.front();
    if (is_fresh_pool_block(oldest)) continue;
    if (oldest.freed > finished_before) {
      blocked = true;
      continue;
    }
    const ManagedBlock block = oldest.block;
    entry->second.pop_front();
    if (entry->second.empty()) idle_.erase(entry);
    idle_bytes_ -= block.memory.size;
    peak_bytes_ = std::max(peak_bytes_, live_bytes_ += block.memory.size);
    return block;
  }
  return std::nullopt;
}

std::optional<ManagedBlock> GuardSlots::take(const EventLog& log, const DevicePlan& plan, Use use, Handle stream,
                                             uint64_t size) {
  const Key key{Streams::id_of(log.caller(), stream), use, size};
  bool blocked = false;
  const auto attempt = [&](bool advance) {
    return take_finished(key, fences_.finished_before(log, key.stream, advance), blocked);
  };
  std::optional<ManagedBlock> block = attempt(false);
  if (!block && blocked) block = attempt(true);
  if (block) return block;

  revive_from_graphs(log);
  const SavedError error(gpu_);
  // The runtime's own allocations must find room too, and nothing tells the shim when they do not.
  const bool is_short =
      idle_bytes(log.caller().device) > 0 && gpu_.free_memory().value_or(UINT64_MAX) < size + plan.total / 16;
  if ((is_short || excess_with(size) > 0) && fences_.wait_for_device(log)) {
    block = attempt(false);
    if (!block) free_oldest(log, is_short ? std::max(size, excess_with(size)) : excess_with(size));
  }
  error.restore();
  return block;
}

uint64_t GuardSlots::excess_with(uint64_t size) {
  constexpr uint64_t kAlwaysAllowed = 128 << 20;
  const Lock lock(mutex_);
  const uint64_t peak = std::max(peak_bytes_, live_bytes_ + size);
  const uint64_t allowed = peak + peak / 4 + kAlwaysAllowed;
  const uint64_t mapped = live_bytes_ + idle_bytes_ + size;
  return mapped - std::min(mapped, allowed);
}

void GuardSlots::count_live(int64_t bytes) {
  const Lock lock(mutex_);
  peak_bytes_ = std::max(peak_bytes_, live_bytes_ += static_cast<uint64_t>(bytes));
}

void GuardSlots::add_idle(const Slot& slot) {
  idle_[slot.key].push_back(slot);
  idle_bytes_ += slot.key.size;
}

void GuardSlots::give_back(const EventLog& log, const ManagedBlock& block, Use use, StreamId stream, uint64_t made) {
  const auto [now, in_graph] = log.ask(std::pair(UINT64_MAX, true), [&](const Model& model) {
    return std::pair(model.summary.last.seq, model.graphs.may_name_memory_from(made));
  });
  const Lock lock(mutex_);
  const Slot slot{block, {stream, use, block.memory.size}, now, freed_bytes_};
  live_bytes_ -= block.memory.size;
  if (use == Use::kPoolBlocks) freed_bytes_ += block.memory.size;
  if (in_graph) return named_by_graphs_.push_back(slot);
  add_idle(slot);
}

void GuardSlots::free_later(const ManagedBlock& block) {
  const Lock lock(mutex_);
  const Key no_one_asks_for{kEveryStream, Use::kPoolBlocks, block.memory.size};
  add_idle({block, no_one_asks_for});
}

void GuardSlots::revive_from_graphs(const EventLog& log) {
  const auto [now, any_graph] = log.ask(std::pair(UINT64_MAX, true), [](const Model& model) {
    return std::pair(model.summary.last.seq, model.graphs.may_name_memory_from(0));
  });
  if (any_graph) return;
  const Lock lock(mutex_);
  for (Slot& slot : std::exchange(named_by_graphs_, {})) {
    slot.freed = now;  // The last launch of a graph may still be running.
    add_idle(slot);
  }
}

bool GuardSlots::free_oldest(const EventLog& log, uint64_t bytes) {
  std::vector<Slot> taken;
  {
    const Lock lock(mutex_);
    for (uint64_t sum = 0; sum < bytes && !idle_.empty(); sum += taken.back().key.size) {
      const auto by_age = [](const auto& a, const auto& b) { return a.second.front().freed < b.second.front().freed; };
      const auto oldest = bytes == UINT64_MAX ? idle_.begin() : std::min_element(idle_.begin(), idle_.end(), by_age);
      idle_bytes_ -= taken.emplace_back(oldest->second.front()).key.size;
      oldest->second.pop_front();
      if (oldest->second.empty()) idle_.erase(oldest);
    }
  }
  for (const Slot& slot : taken) free(log, slot);
  return !taken.empty();
}

void GuardSlots::free(const EventLog& log, const Slot& slot) {
  const bool is_block = slot.key.use == Use::kTensors;
  const Address start = is_block ? slot.block.memory.address : slot.block.range.address;
  shared_.blocks.take(start);
  const uint64_t call = is_block ? log.record(Free{start}) : log.record(HolderChange{start, HeldBy::kNobody});
  const int status = guards_.free(slot.block);
  if (is_block) log.record(Return{call, gpu_.error_of(status)});
  if (status == kSuccess) shared_.addresses.hold(start);
}

bool GuardSlots::drain(const EventLog& log) {
  if (!guards_.is_on() || log.any_capture()) return false;
  std::vector<Slot> named;
  {
    const Lock lock(mutex_);
    named.swap(named_by_graphs_);
  }
  for (const Slot& slot : named) free(log, slot);
  return free_oldest(log, UINT64_MAX) || !named.empty();
}

void GuardSlots::before_capture(const EventLog& log) {
  const bool all_done = guards_.is_on() && log.ask(false, [](const Model& model) {
    const auto is_done = [](const auto& entry) { return Streams::unfinished(entry.second).empty(); };
    return model.graphs.captures.empty() &&
           std::all_of(model.streams.all().begin(), model.streams.all().end(), is_done);
  });
  if (all_done) free_oldest(log, UINT64_MAX);
}

uint64_t GuardSlots::idle_bytes(int32_t device) {
  if (!guards_.is_on()) return 0;
  uint64_t bytes = 0;
  const auto counts = [&](const Slot& slot) { return slot.block.device == device && slot.block.system_ram == 0; };
  const Lock lock(mutex_);
  for (const auto& [key, slots] : idle_) bytes += counts(slots.front()) ? key.size * slots.size() : 0;
  for (const Slot& slot : named_by_graphs_) bytes += counts(slot) ? slot.key.size : 0;
  return bytes;
}

}  // namespace hipsentry
