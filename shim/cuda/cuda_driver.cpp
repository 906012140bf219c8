#include "shim/cuda/cuda_driver.h"

namespace hipsentry {
namespace {

/// On each side of guarded memory. Addresses cost nothing.
constexpr uint64_t kGap = 32 << 20;

}  // namespace

std::optional<CudaDriver::KernelFacts> CudaDriver::describe_kernel(const void* handle) const {
  for (const auto& [get_name, get_parameter] : {std::pair{cuda_.function_name, cuda_.function_parameter},
                                                std::pair{cuda_.kernel_name, cuda_.kernel_parameter}}) {
    const char* name = nullptr;
    if (get_name(&name, handle) != kSuccess || name == nullptr) continue;
    Layout layout;
    size_t offset = 0;
    size_t size = 0;
    int status = kSuccess;
    while ((status = get_parameter(handle, layout.size(), &offset, &size)) == kSuccess)
      layout.push_back({static_cast<uint32_t>(offset), static_cast<uint32_t>(size)});
    // That error is how the list ends.
    return KernelFacts{name, status == kInvalidValue ? std::optional(layout) : std::nullopt};
  }
  return std::nullopt;
}

int32_t CudaDriver::device_of_context(void* context) const {
  if (cuda_.push_context(context) != kSuccess) return 0;
  const int32_t device = current_device();
  cuda_.pop_context(&context);
  return device;
}

Error CudaDriver::describe(int status) const {
  const char* name = nullptr;
  cuda_.error_name(status, &name);
  return error_named(status, name);
}

int32_t CudaDriver::current_device() const {
  int device = 0;
  return cuda_.context_device(&device) == kSuccess ? device : 0;
}

std::optional<DeviceFacts> CudaDriver::describe_device(int32_t device) const {
  std::array<char, 256> name{};
  size_t total = 0;
  cuda_.device_name(name.data(), static_cast<int>(name.size() - 1), device);
  cuda_.device_memory(&total, device);
  const cuda::AllocationProperties properties{.device = device};
  size_t unit = 0;
  cuda_.granularity(&unit, &properties, 0);
  return DeviceFacts{.name = name.data(), .total = total, .never_redirected = "an NVIDIA GPU", .guard_unit = unit};
}

int CudaDriver::free(Address block) const {
  const int status = cuda_.free(block.pointer());
  return status == kInvalidValue ? cuda_.free_host(block.pointer()) : status;
}

std::optional<int32_t> CudaDriver::device_of(Address block) const {
  int32_t device = 0;
  return cuda_.pointer_attribute(&device, kDeviceOfPointer, block.pointer()) == kSuccess ? std::optional(device)
                                                                                         : std::nullopt;
}

template <class Work>
bool CudaDriver::on_own_stream(Work work) const {
  constexpr unsigned kNonBlocking = 1;
  const RelaxedCapture relaxed(*this);
  Handle stream{};
  if (cuda_.stream_create(&stream, kNonBlocking) != kSuccess) return false;
  const bool done = work(stream) == kSuccess && cuda_.stream_synchronize(stream) == kSuccess;
  cuda_.stream_destroy(stream);
  return done;
}

bool CudaDriver::copy_directly(void* destination, const void* source, size_t size) const {
  return on_own_stream([&](Handle stream) { return cuda_.copy_async(destination, source, size, stream); });
}

bool CudaDriver::fill_directly(Range range, uint8_t value) const {
  return on_own_stream([&](Handle stream) { return fill_on_stream(range, value, 1, stream); });
}

/// On another device than the current one, it waits for the primary context.
std::optional<int> CudaDriver::wait_as_a_free_would(int32_t device) const {
  int current = 0;
  if (cuda_.context_device(&current) == kSuccess && current == device) return cuda_.synchronize_context();
  void* context = nullptr;
  if (cuda_.retain_context(&context, device) != kSuccess) return std::nullopt;
  std::optional<int> status;
  if (cuda_.push_context(context) == kSuccess) {
    status = cuda_.synchronize_context();
    cuda_.pop_context(&context);
  }
  cuda_.release_context(device);
  return status;
}

/// Enabling peer access does not reach virtual memory, so each device that could ever have it gets it now.
int CudaDriver::grant_access(Range memory, int32_t device) const {
  std::vector<cuda::AccessGrant> grants = {{.device = device}};
  int count = 0;
  cuda_.device_count(&count);
  for (int peer = 0; peer < count; ++peer) {
    int can = 0;
    if (peer != device && cuda_.can_access_peer(&can, peer, device) == kSuccess && can != 0)
      grants.push_back({.device = peer});
  }
  return cuda_.set_access(memory.address.pointer(), memory.size, grants.data(), grants.size());
}

int CudaDriver::allocate_between_gaps(void** out, size_t size) const {
  cuda::AllocationProperties properties;
  Handle physical{};
  int status = cuda_.context_device(&properties.device);
  if (status == kSuccess) status = cuda_.create(&physical, size, &properties, 0);
  if (status != kSuccess) return status;
  void* reserved = nullptr;
  status = cuda_.reserve(&reserved, size + 2 * kGap, 0, nullptr, 0);
  const Range memory{Address::of(reserved) + kGap, size};
  if (status == kSuccess) status = cuda_.map(memory.address.pointer(), size, 0, physical, 0);
  if (status == kSuccess && (status = grant_access(memory, properties.device)) != kSuccess)
    cuda_.unmap(memory.address.pointer(), size);
  if (status != kSuccess && reserved != nullptr) cuda_.unreserve(reserved, size + 2 * kGap);
  cuda_.release(physical);
  if (status == kSuccess) *out = memory.address.pointer();
  return status;
}

int CudaDriver::free_between_gaps(Range memory, int32_t device) const {
  int status = wait_as_a_free_would(device).value_or(kSuccess);
  if (status == kSuccess) status = cuda_.unmap(memory.address.pointer(), memory.size);
  return status == kSuccess ? cuda_.unreserve((memory.address - kGap).pointer(), memory.size + 2 * kGap) : status;
}

std::optional<Address> CudaDriver::pin(Range memory) const {
  constexpr unsigned kPortableAndMapped = 3;
  cuda_.host_register(memory.address.pointer(), memory.size, kPortableAndMapped);  // It may be registered already.
  void* alias = nullptr;
  return cuda_.device_pointer_of_host(&alias, memory.address.pointer(), 0) == kSuccess
             ? std::optional(Address::of(alias))
             : std::nullopt;
}

std::optional<uint64_t> CudaDriver::free_memory() const {
  size_t free = 0;
  size_t total = 0;
  return cuda_.memory_info(&free, &total) == kSuccess ? std::optional(free) : std::nullopt;
}

std::optional<Handle> CudaDriver::record_event(Handle stream) const {
  constexpr unsigned kDisableTiming = 2;
  Handle event{};
  if (cuda_.event_create(&event, kDisableTiming) != kSuccess) return std::nullopt;
  if (cuda_.event_record(event, stream) == kSuccess) return event;
  destroy_event(event);
  return std::nullopt;
}

}  // namespace hipsentry
