// The libdrm functions that ROCr calls. It maps virtual memory through these, and not through /dev/kfd.
#include <fcntl.h>
#include <unistd.h>

#pragma GCC visibility push(default)
#include <amdgpu.h>
#include <amdgpu_drm.h>
#include <xf86drm.h>
#pragma GCC visibility pop

#include "tests/simgpu/driver.h"

using simgpu::Driver;
using simgpu::kPageSize;

struct amdgpu_device {
  size_t gpu;
  int descriptor;
};

struct amdgpu_bo {
  size_t gpu;
  std::shared_ptr<simgpu::Buffer> buffer;
  std::map<uint64_t, uint64_t> mapped_sizes;  ///< By address.
};

namespace {

/// Holds the driver's lock for a call that changes what is mapped.
struct MemoryCall {
  Driver& driver = Driver::of_this_process();
  std::lock_guard<std::mutex> lock{driver.mutex};

  MemoryCall() { ++driver.memory_calls; }
};

}  // namespace

int drmOpenRender(int minor) {
  return simgpu::open_device("/dev/dri/renderD" + std::to_string(minor)).value_or(-ENOENT);
}
int drmClose(int descriptor) { return close(descriptor); }

int amdgpu_device_initialize(int descriptor, uint32_t* major, uint32_t* minor, amdgpu_device_handle* device) {
  const auto gpu = simgpu::gpu_with_render_minor(lseek(descriptor, 0, SEEK_CUR));
  if (!gpu) return -EBADF;
  *major = 3;
  *minor = 60;
  *device = new amdgpu_device{*gpu, simgpu::move_out_of_the_way(dup(descriptor))};
  return 0;
}

int amdgpu_device_deinitialize(amdgpu_device_handle device) {
  close(device->descriptor);
  delete device;
  return 0;
}

SIMGPU_EXPORT int amdgpu_device_get_fd(amdgpu_device_handle device) { return device->descriptor; }

const char* amdgpu_get_marketing_name(amdgpu_device_handle device) {
  return simgpu::machine().gpus[device->gpu].apu ? "Simulated APU" : "Simulated GPU";
}

int amdgpu_query_gpu_info(amdgpu_device_handle device, amdgpu_gpu_info* info) {
  constexpr uint32_t kFamilyOfGfx11 = 145;
  const simgpu::GpuModel& gpu = simgpu::machine().gpus[device->gpu];
  *info = {};
  info->family_id = gpu.target >= 110000 ? kFamilyOfGfx11 : gpu.target >= 100000 ? AMDGPU_FAMILY_NV : AMDGPU_FAMILY_AI;
  info->ids_flags = gpu.apu ? AMDGPU_IDS_FLAGS_FUSION : 0;  // This is all that makes it an APU to ROCr.
  info->gpu_counter_freq = simgpu::kGpuClockKilohertz;
  return 0;
}

int amdgpu_bo_import(amdgpu_device_handle device, amdgpu_bo_handle_type /*type*/, uint32_t descriptor,
                     amdgpu_bo_import_result* result) {
  const MemoryCall call;
  const auto buffer = call.driver.physical.buffer_of(static_cast<int>(descriptor));
  if (buffer == nullptr) return -EINVAL;
  *result = {new amdgpu_bo{device->gpu, buffer, {}}, buffer->size};
  return 0;
}

/// A handle that is not a descriptor is the number of the buffer's first page, or 0 for another process's buffer.
int amdgpu_bo_export(amdgpu_bo_handle object, amdgpu_bo_handle_type type, uint32_t* handle) {
  const uint64_t offset = object->buffer->imported ? 0 : object->buffer->label->offset;
  *handle = type == amdgpu_bo_handle_type_dma_buf_fd
                ? static_cast<uint32_t>(Driver::of_this_process().physical.open_at(static_cast<off_t>(offset)))
                : static_cast<uint32_t>(offset / kPageSize);
  return 0;
}

int drmCommandWriteRead(int /*descriptor*/, unsigned long command, void* data, unsigned long /*size*/) {
  if (command != DRM_AMDGPU_GEM_MMAP) return -EINVAL;
  auto& query = *static_cast<drm_amdgpu_gem_mmap*>(data);
  query.out.addr_ptr = query.in.handle * kPageSize;
  return 0;
}

/// As in libdrm, the flags are ignored. So a mapping that the program made read-only can be written.
int amdgpu_bo_va_op(amdgpu_bo_handle object, uint64_t offset, uint64_t size, uint64_t address, uint64_t /*flags*/,
                    uint32_t operation) {
  const MemoryCall call;
  simgpu::PageTable& memory = call.driver.gpus[object->gpu].memory;
  if (operation != AMDGPU_VA_OP_MAP) {
    const auto mapped = object->mapped_sizes.extract(address);
    if (mapped) memory.unmap(address, mapped.mapped());
    return mapped ? 0 : -ENOENT;
  }
  size = simgpu::round_up(size, kPageSize);
  if (address % kPageSize != 0 || offset + size > object->buffer->size ||
      !memory.map(address,
                  {.size = size, .bytes = object->buffer->bytes + offset, .buffer = object->buffer, .gpu_only = true}))
    return -EINVAL;
  object->mapped_sizes[address] = size;
  return 0;
}

int amdgpu_bo_free(amdgpu_bo_handle object) {
  if (object == nullptr) return 0;
  const MemoryCall call;
  for (const auto& [address, size] : object->mapped_sizes) call.driver.gpus[object->gpu].memory.unmap(address, size);
  delete object;
  return 0;
}

int amdgpu_bo_cpu_map(amdgpu_bo_handle object, void** view) {
  *view = object->buffer->bytes;
  return 0;
}

int amdgpu_bo_set_metadata(amdgpu_bo_handle object, amdgpu_bo_metadata* metadata) {
  static_assert(sizeof *metadata <= sizeof(simgpu::Buffer::Label::metadata));
  std::memcpy(object->buffer->label->metadata.data(), metadata, sizeof *metadata);
  return 0;
}

int amdgpu_bo_query_info(amdgpu_bo_handle object, amdgpu_bo_info* info) {
  *info = {.alloc_size = object->buffer->size};
  std::memcpy(&info->metadata, object->buffer->label->metadata.data(), sizeof info->metadata);
  return 0;
}
