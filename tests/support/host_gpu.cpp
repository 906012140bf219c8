#include "tests/support/host_gpu.h"

#include <sys/mman.h>

namespace hipsentry::test {

HostGpu::~HostGpu() {
  for (const auto& [address, block] : blocks_) munmap(address.pointer(), block.size);
}

void* HostGpu::map(size_t size, bool on_device) const {
  const std::lock_guard lock(mutex_);
  if (on_device && size > kCapacity - device_bytes_) return nullptr;
  void* block = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  blocks_[Address::of(block)] = {size, on_device};
  if (on_device) device_bytes_ += size;
  return block;
}

int HostGpu::malloc(void** out, size_t size) const {
  return (*out = allocate(size)) != nullptr ? kSuccess : kOutOfMemory;
}

void* HostGpu::allocate(size_t size) const { return map(size, true); }

bool HostGpu::allocate_in_system_ram(void** out, size_t size, HostMemory /*kind*/, int32_t /*device*/) const {
  *out = map(size, false);
  return true;
}

int HostGpu::free(Address block) const {
  const std::lock_guard lock(mutex_);
  const auto found = blocks_.extract(block);
  if (!found) return kInvalidValue;
  if (found.mapped().on_device) device_bytes_ -= found.mapped().size;
  munmap(block.pointer(), found.mapped().size);
  return kSuccess;
}

bool HostGpu::is_allocated(const void* block) const {
  const std::lock_guard lock(mutex_);
  return blocks_.contains(Address::of(block));
}

uint64_t HostGpu::device_bytes() const {
  const std::lock_guard lock(mutex_);
  return device_bytes_;
}

std::optional<DeviceFacts> HostGpu::describe_device(int32_t /*device*/) const {
  return DeviceFacts{.name = "host",
                     .total = kCapacity,
                     .apu_according_to = apu ? "the test" : "",
                     .gpu = kId,
                     .guard_unit = guard_unit};
}

bool HostGpu::copy_directly(void* destination, const void* source, size_t size) const {
  if (during_copy) during_copy();
  if (!copies_fail) std::memcpy(destination, source, size);
  return !copies_fail;
}

std::optional<int> HostGpu::wait_as_a_free_would(int32_t /*device*/) const {
  ++waits_;
  return kSuccess;
}

int HostGpu::copy_on_stream(Range destination, const void* source, Handle /*stream*/) const {
  std::memcpy(destination.address.pointer(), source, destination.size);
  return kSuccess;
}

int HostGpu::fill_on_stream(Range range, uint32_t value, size_t element, Handle /*stream*/) const {
  for (Address at = range.address; at < range.end(); at = at + element) std::memcpy(at.pointer(), &value, element);
  return kSuccess;
}

bool HostGpu::fill_directly(Range range, uint8_t value) const {
  return fill_on_stream(range, value, 1, kNullStream) == kSuccess;
}

int HostGpu::write_on_stream(Address place, uint32_t value, Handle stream) const {
  return busy ? kSuccess : fill_on_stream({place, sizeof value}, value, sizeof value, stream);
}

char* PolicyProgram::malloc(uint64_t size, std::optional<Handle> stream) {
  void* block = nullptr;
  Request request{.out = &block,
                  .size = size,
                  .kind = stream ? MemoryKind::kPool : MemoryKind::kDevice,
                  .stream = stream,
                  .redirectable = true,
                  .paddable = !stream,
                  .guardable = true};
  allocate(policies, log, request, [&](size_t padded) { return gpu.malloc(&block, padded); });
  return static_cast<char*>(block);
}

int PolicyProgram::free(void* block, std::optional<Handle> stream) {
  const Free free{Address::of(block), stream};
  const uint64_t seq = log.begin(free);
  const int status = release(policies, log, free, seq, [&] { return gpu.free(free.address); });
  log.begin(Return{seq, gpu.error_of(status)});
  return status;
}

}  // namespace hipsentry::test
