#include "shim/rocm/hip_runtime.h"

#include <fmt/format.h>

#include <cstring>

#include "tracer/system/gpu_topology.h"

namespace hipsentry {

HipRuntime::HipRuntime(const LoadedObject& library, const HsaRuntime& hsa, std::string system_root)
    : major_version_(library.symbol("hipDrvLaunchKernelEx") != nullptr          ? 7
                     : library.symbol("hipGetDevicePropertiesR0600") != nullptr ? 6
                                                                                : 5),
      hip_{library},
      hsa_(hsa),
      system_root_(std::move(system_root)) {}

// --- Errors

Error HipRuntime::describe(int status) const {
  Error error = error_named(status, hip_.error_name != nullptr ? hip_.error_name(status) : nullptr);
  if (status == kLaunchFailure) error.cause = Cause::kLaunchFailed;
  return error;
}

// These two make the runtime fail by itself, so that its last error follows its own version's rules.

int HipRuntime::refuse() const {
  hip_.runtime_version(nullptr);
  return kInvalidValue;
}

int HipRuntime::run_out_of_memory() const {
  allocate(size_t{1} << 62);
  return kOutOfMemory;
}

int HipRuntime::save_error() const {
  if (hip_.peek_at_last_error() == kSuccess) return kSuccess;
  // After a call that succeeds, the error is still there only if this version keeps errors.
  int version = 0;
  hip_.runtime_version(&version);
  return hip_.peek_at_last_error();
}

void HipRuntime::restore_error(int saved) const {
  hip_.get_last_error();
  if (saved != kSuccess) displaced_error = saved;
}

// --- Devices

int32_t HipRuntime::current_device() const {
  int device = 0;
  return hip_.get_device(&device) == kSuccess ? device : 0;
}

bool HipRuntime::has_failed() const {
  int device = 0;
  return hip_.get_device(&device) != kSuccess;
}

std::optional<DeviceFacts> HipRuntime::describe_device(int32_t device) const {
  const bool modern = is_version_6_or_later();
  const hip::PropertyLayout layout = modern ? hip::kProperties6 : hip::kProperties5;
  std::vector<char> properties(hip::kRoomForProperties);
  if ((modern ? hip_.device_properties_6 : hip_.device_properties_5)(properties.data(), device) != kSuccess)
    return std::nullopt;
  const auto attribute = [&](int which) {
    int value = 0;
    hip_.device_attribute(&value, which, device);
    return static_cast<uint32_t>(value);
  };
  DeviceFacts facts{.name = properties.data(), .architecture = &properties[layout.architecture]};
  std::memcpy(&facts.total, &properties[layout.total_memory], sizeof facts.total);
  int version = 0;
  if (hip_.runtime_version(&version) == kSuccess)
    facts.runtime_version = fmt::format("{}.{}", version / 10'000'000, version / 100'000 % 100);
  const uint32_t location = attribute(hip::kAttributePciBus) << 8 | attribute(hip::kAttributePciDevice) << 3;
  // ROCm 5.2 has no attribute for the domain, and asking for it would leave an error.
  const uint32_t domain = modern ? attribute(hip::kAttributePciDomain) : 0;

  // Before ROCm 6.2 HIP calls no GPU integrated, so a yes from any layer counts. The highest is the one that is named.
  for (const GpuNode& node : read_gpu_nodes(system_root_)) {
    if (node.domain != domain || (node.location & 0xfff8) != location) continue;
    if (node.is_apu()) facts.apu_according_to = "the kernel driver";
    // The runtime's name for the architecture can be overridden; the kernel's cannot.
    if (node.target != 0) facts.architecture = node.architecture();
  }
  if (const std::optional<HsaGpu> gpu = hsa_.gpu_at(domain, location)) {
    facts.gpu = gpu->id;
    facts.chunk = gpu->chunk;
    facts.guard_unit = gpu->chunk == 0 ? kPageSize : 0;
    if (gpu->apu) facts.apu_according_to = "the HSA runtime";
  }
  if (attribute(hip::kAttributeIntegrated) == 1) facts.apu_according_to = "HIP";
  return facts;
}

std::optional<uint64_t> HipRuntime::free_memory() const {
  size_t free = 0;
  size_t total = 0;
  return hip_.memory_info(&free, &total) == kSuccess ? std::optional(free) : std::nullopt;
}

// --- Blocks

void* HipRuntime::allocate(size_t size) const {
  void* block = nullptr;
  return hip_.malloc(&block, size) == kSuccess ? block : nullptr;
}

bool HipRuntime::allocate_in_system_ram(void** out, size_t size, HostMemory kind, int32_t device) const {
  // Without HMM, the runtime limits a managed block to the device's size. A larger one gets coherent memory.
  if (kind == HostMemory::kManaged && hip_.malloc_managed(out, size, hip::kAttachGlobal) == kSuccess) {
    hip_.advise(*out, size, hip::kAdviseCoarseGrain, device);  // Only a hint.
    return true;
  }
  const unsigned flags = kind == HostMemory::kNoncoherent ? hip::kHostNonCoherent : hip::kHostCoherent;
  return hip_.host_malloc(out, size, flags) == kSuccess && *out != nullptr;
}

int HipRuntime::free(Address block) const { return hip_.free(block.pointer()); }

std::optional<int32_t> HipRuntime::device_of(Address block) const {
  int32_t device = 0;
  return hip_.pointer_attribute(&device, kDeviceOfPointer, block.pointer()) == kSuccess ? std::optional(device)
                                                                                        : std::nullopt;
}

bool HipRuntime::copy_directly(void* destination, const void* source, size_t size) const {
  return hsa_.copy(destination, source, size);
}

std::optional<Address> HipRuntime::pin(Range memory) const {
  constexpr unsigned kPortableAndMapped = 3;
  constexpr int kAlreadyRegistered = 712;
  void* alias = nullptr;
  if (hip_.device_pointer_of_host(&alias, memory.address.pointer(), 0) == kSuccess) return memory.address;
  const int status = hip_.host_register(memory.address.pointer(), memory.size, kPortableAndMapped);
  return status == kSuccess || status == kAlreadyRegistered ? std::optional(memory.address) : std::nullopt;
}

/// Frees a stand-in for the block.
std::optional<int> HipRuntime::wait_as_a_free_would(int32_t device) const {
  void* stand_in = nullptr;
  {
    const RelaxedCapture relaxed(*this);
    const OnDevice on_device(*this, current_device(), device);
    if (hip_.host_malloc(&stand_in, 1, 0) != kSuccess) return std::nullopt;
  }
  return hip_.free(stand_in);
}

uint64_t HipRuntime::real_size_of(Address block) const {
  size_t size = 0;
  hip_.block_size(block.pointer(), &size);
  return size;
}

// --- Streams, events and pools

int HipRuntime::copy_on_stream(Range destination, const void* source, Handle stream) const {
  return hip_.copy_async(destination.address.pointer(), source, destination.size, hip::CopyKind::kDefault, stream);
}

int HipRuntime::fill_on_stream(Range range, uint32_t value, size_t element, Handle stream) const {
  void* start = range.address.pointer();
  if (element == 2) return hip_.fill_16_async(start, static_cast<uint16_t>(value), range.size / 2, stream);
  return (element == 1 ? hip_.fill_8_async : hip_.fill_32_async)(start, value, range.size / element, stream);
}

std::optional<Handle> HipRuntime::record_new_event(Handle stream, unsigned flags) const {
  Handle event{};
  if (hip_.event_create(&event, flags) != kSuccess) return std::nullopt;
  if (hip_.event_record(event, stream) == kSuccess) return event;
  destroy_event(event);
  return std::nullopt;
}

std::optional<Handle> HipRuntime::record_event(Handle stream) const {
  return record_new_event(stream,
                          hip::kEventDisableTiming | (is_version_6_or_later() ? hip::kEventDisableSystemFence : 0));
}

void HipRuntime::release_last_command(Handle stream) const {
  if (const std::optional<Handle> event = record_new_event(stream, hip::kEventDisableTiming)) destroy_event(*event);
}

const void* HipRuntime::current_pool(int32_t device) const {
  const void* pool = nullptr;
  hip_.current_pool(&pool, device);
  return pool;
}

uint64_t HipRuntime::pool_attribute(const void* pool, PoolAttribute attribute) const {
  uint64_t value = 0;
  hip_.pool_attribute(pool, attribute, &value);
  return value;
}

}  // namespace hipsentry
