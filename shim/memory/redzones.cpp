#include "shim/memory/redzones.h"

#include <cstring>

namespace hipsentry {
namespace {

bool transfer(const GpuRuntime& gpu, void* destination, const void* source, size_t size, bool on_host) {
  if (!on_host) return gpu.copy_directly(destination, source, size);
  std::memcpy(destination, source, size);
  return true;
}

}  // namespace

void paint_redzone(const GpuRuntime& gpu, ManagedBlock& block, uint64_t size) {
  const std::string paint(size, kPaint);
  if (transfer(gpu, block.range.end().pointer(), paint.data(), size, block.on_host)) block.redzone = size;
}

std::optional<Address> inspect_redzone(const GpuRuntime& gpu, const ManagedBlock& block) {
  std::string found(block.redzone, kPaint);
  if (found.empty() || !transfer(gpu, found.data(), block.range.end().pointer(), found.size(), block.on_host))
    return std::nullopt;
  const size_t changed = found.find_first_not_of(kPaint);
  return changed != std::string::npos ? std::optional(block.range.end() + changed) : std::nullopt;
}

}  // namespace hipsentry
