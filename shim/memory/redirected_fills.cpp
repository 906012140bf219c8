#include "shim/memory/redirected_fills.h"

#include <utility>

#include "shim/interpose/fork_shield.h"

namespace hipsentry {
namespace {

constexpr size_t kValueBytes = 4 << 20;
constexpr size_t kMostValues = 4;

}  // namespace

std::optional<int> RedirectedFills::fill(const EventLog& log, const Fill& fill, PitchedMemory memory, Extent extent) {
  const bool capturing = log.any_capture();
  if (fill.dst.strided && memory.pitch >= extent.width && (fill.async || !capturing))
    return fill_by_rows(fill, memory, extent);
  if (!fill.async || fill.dst.strided || capturing) return std::nullopt;
  const void* source = block_of_value(log.caller().device, fill.value);
  return source != nullptr ? std::optional(fill_by_copies(fill, source)) : std::nullopt;
}

/// Device memory that holds the value over and over, or null. It stays until a reset, since queued copies read it.
const void* RedirectedFills::block_of_value(int32_t device, uint32_t value) {
  const std::pair key{device, value};
  {
    const Lock lock(mutex_);
    if (const auto known = values_.find(key); known != values_.end()) return known->second;
    // Zero is by far the most common value, so there is always a place for it.
    if (value != 0 && values_.size() >= kMostValues) return nullptr;
    // No other thread may make a second block: freeing that again would wait for the whole device.
    values_[key] = nullptr;
  }
  const std::vector<uint32_t> content(kValueBytes / sizeof value, value);
  const SavedError error(gpu_);
  void* block = gpu_.allocate(kValueBytes);
  if (block != nullptr && !gpu_.copy_directly(block, content.data(), kValueBytes))
    gpu_.free(Address::of(std::exchange(block, nullptr)));
  error.restore();
  const Lock lock(mutex_);
  return values_[key] = block;
}

int RedirectedFills::fill_by_copies(const Fill& fill, const void* source) const {
  int status = kSuccess;
  for (size_t done = 0; done < fill.dst.size && status == kSuccess; done += kValueBytes)
    status = gpu_.copy_on_stream({fill.dst.address + done, std::min(kValueBytes, fill.dst.size - done)}, source,
                                 fill.stream);
  return status;
}

int RedirectedFills::fill_by_rows(const Fill& fill, PitchedMemory memory, Extent extent) const {
  // The smallest element that the value is made of. The program's own is no smaller, so rows are whole elements.
  const size_t element = fill.value == repeated(fill.value, 1) ? 1 : fill.value == repeated(fill.value, 2) ? 2 : 4;
  if (memory.rows_per_slice == 0) memory.rows_per_slice = extent.height;
  int status = kSuccess;
  for (size_t row = 0; row < extent.height * extent.depth && status == kSuccess; ++row) {
    const Operand one = memory.box({extent.width, 1, 1}, Side::kDevice, {0, row % extent.height, row / extent.height});
    status = gpu_.fill_on_stream(one.range(), fill.value, element, fill.stream);
  }
  return status == kSuccess && !fill.async ? gpu_.synchronize(fill.stream) : status;
}

void RedirectedFills::release_values(int32_t device) {
  std::vector<Address> blocks;
  {
    const Lock lock(mutex_);
    std::erase_if(values_, [&](const auto& entry) {
      if (entry.first.first == device && entry.second != nullptr) blocks.push_back(Address::of(entry.second));
      return entry.first.first == device;
    });
  }
  for (const Address block : blocks) gpu_.free(block);
}

}  // namespace hipsentry
