#include "shim/rocm/hsa_queues.h"

#include "shim/interpose/fork_shield.h"
#include "tracer/system/host_memory.h"

namespace hipsentry {
namespace {

/// A ring and its arguments may be in device memory that the CPU cannot reach.
bool can_read(const void* start, size_t size) {
  return is_readable(Address::of(start)) && is_readable(Address::of(start) + (size - 1));
}

/// Other words may be padding, which differs between two launches that are the same.
bool has_same_pointers(const Dispatch& one, const Dispatch& other) {
  const auto pointers_of = [](const Dispatch& dispatch) {
    std::vector<Address> pointers;
    for (const Argument& argument : dispatch.args) {
      if (argument.in != Passing::kWord || argument.member) pointers.push_back(argument.address);
    }
    return pointers;
  };
  return pointers_of(one) == pointers_of(other);
}

}  // namespace

void HsaQueues::add(const hsa::Queue* queue, GpuId gpu) {
  const Lock lock(mutex_);
  queues_[queue] = gpu;
}

void HsaQueues::remove(const hsa::Queue* queue) {
  const Lock lock(mutex_);
  queues_.erase(queue);
}

void HsaQueues::remove_all() {
  const Lock lock(mutex_);
  queues_.clear();
  names_.clear();
}

void HsaQueues::name_kernel(uint64_t object, std::string_view symbol) {
  if (symbol.ends_with(".kd")) symbol.remove_suffix(3);
  const Lock lock(mutex_);
  names_[object] = std::hash<std::string_view>{}(symbol);
}

/// Nothing for a kernel that the program has not launched, such as the runtime's own for a fill.
std::optional<Dispatch> HsaQueues::decode(const hsa::Packet& packet) const {
  const auto name = names_.find(packet.kernel);
  const KnownKernel kernel = name != names_.end() ? kernels_.by_name(name->second) : KnownKernel{};
  if (kernel.id == KernelId{}) return std::nullopt;
  const size_t size =
      kernel.layout && !kernel.layout->empty() ? kernel.layout->back().offset + kernel.layout->back().size : 0;
  if (size == 0 || !can_read(packet.arguments, size)) return Dispatch{kernel.id};
  const KernelArguments arguments(std::string_view(packet.arguments, size));
  return Dispatch{kernel.id, kernel_work(kernel, arguments, known_addresses_).args};
}

void HsaQueues::read(const hsa::Queue& queue, std::vector<Dispatch>& dispatches) const {
  constexpr uint64_t kFarthestBack = 4;
  const std::optional<HsaFunctions> hsa = hsa_.functions();
  if (!hsa || hsa->read_index == nullptr || hsa->write_index == nullptr || queue.size == 0 ||
      !can_read(queue.ring, queue.size * sizeof(hsa::Packet)))
    return;
  const uint64_t head = hsa->read_index(&queue);
  const uint64_t end = std::min(hsa->write_index(&queue), head + queue.size);
  const auto packet_at = [&](uint64_t index) -> const hsa::Packet& { return queue.ring[index % queue.size]; };
  const auto add = [&](uint64_t index) {
    std::optional<Dispatch> dispatch = decode(packet_at(index));
    if (!dispatch) return false;
    dispatch->passed = index < head;
    for (uint64_t later = std::max(index + 1, head); later < end; ++later) {
      const hsa::Packet& packet = packet_at(later);
      if (packet.type != hsa::Packet::kKernel || packet.kernel != packet_at(index).kernel) continue;
      const std::optional<Dispatch> other = decode(packet);
      if (other && has_same_pointers(*dispatch, *other)) ++dispatch->repeats;
    }
    dispatches.push_back(std::move(*dispatch));
    return true;
  };
  if (head < end && packet_at(head).type == hsa::Packet::kKernel) add(head);
  for (uint64_t back = 1; back <= std::min(head, kFarthestBack) && end - (head - back) <= queue.size; ++back) {
    if (add(head - back)) break;
  }
}

std::vector<Dispatch> HsaQueues::read_all(GpuId gpu) const {
  std::vector<Dispatch> dispatches;
  const Lock lock(mutex_);
  for (const auto& [queue, owner] : queues_) {
    if (owner == gpu) read(*queue, dispatches);
  }
  return dispatches;
}

std::vector<Dispatch> HsaQueues::read_one(const hsa::Queue* queue) const {
  std::vector<Dispatch> dispatches;
  const Lock lock(mutex_);
  if (can_read(queue, sizeof *queue)) read(*queue, dispatches);
  return dispatches;
}

}  // namespace hipsentry
