// The calls on /dev/kfd. Each returns 0 or an errno.
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <utility>

#include "tests/simgpu/driver.h"

namespace simgpu {
namespace {

// These are newer than some of the headers that the tests are built with. Only AMD's packaged driver has the last two.
constexpr unsigned kAvailableMemory = 0x23;
constexpr unsigned kExportDmabuf = 0x24;
constexpr unsigned kEnableRuntime = 0x25;
constexpr unsigned kImportIpcHandle = 0x80;
constexpr unsigned kExportIpcHandle = 0x81;

struct AvailableMemoryArgs {
  uint64_t available;
  uint32_t gpu_id;
};

struct ExportDmabufArgs {
  uint64_t handle;
  uint32_t flags;
  int descriptor;
};

struct EnableRuntimeArgs {
  uint64_t debugger_list;
  uint32_t mode, capabilities;
};

/// Sixteen bytes that mean something to the driver alone.
struct IpcHandle {
  pid_t process;
  int file;
  uint32_t page, flags;
};

struct ExportIpcArgs {
  uint64_t handle;
  IpcHandle shared;
  uint32_t gpu_id, flags;
};

struct ImportIpcArgs {
  uint64_t handle, address, mmap_offset;
  IpcHandle shared;
  uint32_t gpu_id, flags;
};

// --- The machine

int get_version(Driver& /*driver*/, kfd_ioctl_get_version_args& args) {
  args = {.major_version = 1, .minor_version = 17};
  return 0;
}

int read_clocks(Driver& /*driver*/, kfd_ioctl_get_clock_counters_args& args) {
  args.gpu_clock_counter = gpu_ticks();
  args.cpu_clock_counter = args.system_clock_counter = system_nanoseconds();
  args.system_clock_freq = 1'000'000'000;
  return 0;
}

int get_apertures(Driver& driver, kfd_ioctl_get_process_apertures_new_args& args) {
  constexpr uint64_t kLocal = uint64_t{1} << 48;
  constexpr uint64_t kScratch = uint64_t{2} << 48;
  const auto count = static_cast<uint32_t>(driver.gpus.size());
  auto* list = reinterpret_cast<kfd_process_device_apertures*>(args.kfd_process_device_apertures_ptr);
  for (uint32_t gpu = 0; gpu < std::min(count, args.num_of_nodes); ++gpu) {
    list[gpu] = {.lds_base = kLocal,
                 .lds_limit = kLocal + UINT32_MAX,
                 .scratch_base = kScratch,
                 .scratch_limit = kScratch + UINT32_MAX,
                 .gpuvm_base = 64 << 10,
                 .gpuvm_limit = (uint64_t{1} << 47) - 1,
                 .gpu_id = id_of_gpu(gpu)};
  }
  args.num_of_nodes = args.num_of_nodes == 0 ? count : std::min(count, args.num_of_nodes);
  return 0;
}

int get_tiling(Driver& /*driver*/, kfd_ioctl_get_tile_config_args& args) {
  args.num_tile_configs = args.num_macro_tile_configs = 0;
  return 0;
}

/// A negative value asks. Faults are never retried here.
int set_xnack(Driver& /*driver*/, kfd_ioctl_set_xnack_mode_args& args) {
  return std::exchange(args.xnack_enabled, 0) > 0 ? EPERM : 0;
}

int enable_runtime(Driver& /*driver*/, EnableRuntimeArgs& args) {
  args.capabilities = 0;
  return 0;
}

// --- Memory

uint64_t add_allocation(Driver& driver, std::shared_ptr<Buffer> buffer, uint64_t address) {
  const uint64_t handle = uint64_t{id_of_gpu(buffer->gpu)} << 32 | ++driver.allocations_made;
  driver.allocations[handle] = {std::move(buffer), address};
  return handle;
}

int allocate(Driver& driver, kfd_ioctl_alloc_memory_of_gpu_args& args) {
  ++driver.memory_calls;
  const auto gpu = gpu_with_id(args.gpu_id);
  if (!gpu || args.size == 0) return EINVAL;
  std::shared_ptr<Buffer> buffer;
  if ((args.flags & KFD_IOC_ALLOC_MEM_FLAGS_USERPTR) != 0) {
    auto* bytes = reinterpret_cast<char*>(args.mmap_offset);
    if (args.size > host_memory()) return ENOMEM;
    if (!cpu_can_read(bytes)) return EFAULT;
    buffer = std::make_shared<Buffer>(Buffer{round_up(args.size, kPageSize), *gpu, args.flags, bytes});
  } else {
    buffer = driver.physical.allocate(args.size, *gpu, args.flags);
    if (buffer == nullptr) return ENOMEM;
    args.mmap_offset = buffer->label->offset;
  }
  args.handle = add_allocation(driver, std::move(buffer), args.va_addr);
  return 0;
}

int release(Driver& driver, kfd_ioctl_free_memory_of_gpu_args& args) {
  ++driver.memory_calls;
  const auto found = driver.allocations.find(args.handle);
  if (found == driver.allocations.end()) return EINVAL;
  const std::vector<bool>& mapped_on = found->second.mapped_on;
  if (std::count(mapped_on.begin(), mapped_on.end(), true) > 0) return EBUSY;
  driver.allocations.erase(found);
  return 0;
}

/// Mapping and unmapping have the same arguments.
template <bool kMap>
int set_mapped(Driver& driver, kfd_ioctl_map_memory_to_gpu_args& args) {
  ++driver.memory_calls;
  const auto found = driver.allocations.find(args.handle);
  if (found == driver.allocations.end()) return ENOMEM;
  auto& [buffer, address, mapped_on] = found->second;
  for (; args.n_success < args.n_devices; ++args.n_success) {
    const auto gpu = gpu_with_id(reinterpret_cast<const uint32_t*>(args.device_ids_array_ptr)[args.n_success]);
    if (!gpu || address == 0) return EINVAL;
    if (mapped_on[*gpu] == kMap) continue;
    PageTable& memory = driver.gpus[*gpu].memory;
    const bool writable = (buffer->flags & static_cast<uint32_t>(KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE)) != 0;
    if (kMap && !memory.map(address, {buffer->size, buffer->bytes, buffer, writable})) return EINVAL;
    if (!kMap) memory.unmap(address, buffer->size);
    mapped_on[*gpu] = kMap;
  }
  return 0;
}

int get_available_memory(Driver& driver, AvailableMemoryArgs& args) {
  constexpr uint64_t kUnit = 2 << 20;
  const auto gpu = gpu_with_id(args.gpu_id);
  if (gpu) args.available = driver.physical.available(*gpu) / kUnit * kUnit;
  return gpu ? 0 : EINVAL;
}

/// Only which GPUs can reach a range is kept. Nothing migrates, and a question about anything else gets the default.
int share_virtual_memory(Driver& driver, kfd_ioctl_svm_args& args) {
  ++driver.memory_calls;
  constexpr uint32_t kNoLocation = KFD_IOCTL_SVM_LOCATION_UNDEFINED;
  auto* bytes = reinterpret_cast<char*>(args.start_addr);
  if (!machine().svm) return EPERM;
  if (msync(bytes, args.size, MS_ASYNC) != 0) return EFAULT;
  for (kfd_ioctl_svm_attribute& attribute :
       std::span(reinterpret_cast<kfd_ioctl_svm_attribute*>(&args + 1), args.nattr)) {
    const bool asks = args.op == KFD_IOCTL_SVM_OP_GET_ATTR;
    if (attribute.type < KFD_IOCTL_SVM_ATTR_ACCESS || attribute.type > KFD_IOCTL_SVM_ATTR_NO_ACCESS) {
      if (asks) attribute.value = attribute.type < KFD_IOCTL_SVM_ATTR_ACCESS ? kNoLocation : 0;
      continue;
    }
    const auto gpu = gpu_with_id(attribute.value);
    if (!gpu) return EINVAL;
    PageTable& memory = driver.gpus[*gpu].memory;
    if (asks) {
      attribute.type =
          memory.find(args.start_addr) != nullptr ? KFD_IOCTL_SVM_ATTR_ACCESS : KFD_IOCTL_SVM_ATTR_NO_ACCESS;
    } else if (attribute.type == KFD_IOCTL_SVM_ATTR_NO_ACCESS) {
      memory.unmap_shared_virtual_memory(args.start_addr, args.size);
    } else {
      memory.map(args.start_addr, {args.size, bytes});
    }
  }
  return 0;
}

// --- Sharing. The exporter must keep a buffer for as long as another process uses it.

const Buffer::Label* shareable(Driver& driver, uint64_t handle) {
  const auto found = driver.allocations.find(handle);
  return found == driver.allocations.end() || found->second.buffer->imported ? nullptr : found->second.buffer->label;
}

int export_dmabuf(Driver& driver, ExportDmabufArgs& args) {
  const Buffer::Label* label = shareable(driver, args.handle);
  if (label == nullptr) return EINVAL;
  args.descriptor = driver.physical.open_at(static_cast<off_t>(label->offset));
  return args.descriptor >= 0 ? 0 : errno;
}

int describe_dmabuf(Driver& driver, kfd_ioctl_get_dmabuf_info_args& args) {
  const auto buffer = driver.physical.buffer_of(static_cast<int>(args.dmabuf_fd));
  if (buffer == nullptr) return EINVAL;
  args.size = buffer->size;
  args.metadata_size = 0;
  args.gpu_id = id_of_gpu(buffer->gpu);
  args.flags = buffer->flags & (KFD_IOC_ALLOC_MEM_FLAGS_VRAM | KFD_IOC_ALLOC_MEM_FLAGS_GTT);
  return 0;
}

int import_dmabuf(Driver& driver, kfd_ioctl_import_dmabuf_args& args) {
  auto buffer = driver.physical.buffer_of(static_cast<int>(args.dmabuf_fd));
  if (buffer == nullptr) return EINVAL;
  args.handle = add_allocation(driver, std::move(buffer), args.va_addr);
  return 0;
}

int export_ipc_handle(Driver& driver, ExportIpcArgs& args) {
  const Buffer::Label* label = shareable(driver, args.handle);
  if (label == nullptr) return EINVAL;
  args.shared = {getpid(), driver.physical.file(), static_cast<uint32_t>(label->offset / kPageSize), args.flags};
  return 0;
}

int import_ipc_handle(Driver& driver, ImportIpcArgs& args) {
  const int descriptor =
      reopen(args.shared.process, args.shared.file, static_cast<off_t>(args.shared.page * kPageSize));
  auto buffer = driver.physical.buffer_of(descriptor);
  close(descriptor);
  if (buffer == nullptr) return EINVAL;
  args.handle = add_allocation(driver, std::move(buffer), args.address);
  args.flags = args.shared.flags;
  // The buffer is not in this process's file, so the CPU gets a view of nothing. ROCr 6.3 cannot do without one.
  args.mmap_offset = uint64_t{1} << 60;
  return 0;
}

// --- Queues and events

int create_queue(Driver& driver, kfd_ioctl_create_queue_args& args) {
  const auto gpu = gpu_with_id(args.gpu_id);
  if (!gpu || args.queue_type == KFD_IOC_QUEUE_TYPE_COMPUTE) return EINVAL;
  for (args.queue_id = 0; driver.queues.contains(args.queue_id);) ++args.queue_id;
  args.doorbell_offset = PhysicalMemory::doorbells_of(*gpu) + args.queue_id * sizeof(uint64_t);
  const bool compute = args.queue_type == KFD_IOC_QUEUE_TYPE_COMPUTE_AQL;
  driver.queues[args.queue_id] = compute ? make_compute_queue(*gpu, args) : make_copy_queue(*gpu, args);
  driver.wake_engine();
  return 0;
}

int update_queue(Driver& driver, kfd_ioctl_update_queue_args& args) {
  if (!driver.queues.contains(args.queue_id)) return EINVAL;
  driver.queues[args.queue_id]->running = args.ring_base_address != 0 && (args.queue_percentage & 0xff) != 0;
  return 0;
}

int destroy_queue(Driver& driver, uint32_t& id) { return driver.queues.erase(id) != 0 ? 0 : EINVAL; }

/// Lets a function declare which arguments it takes.
struct UntypedArgs {
  void* pointer;

  template <class Args>
  operator Args&() const {
    return *static_cast<Args*>(pointer);
  }
};

}  // namespace

int serve_ioctl(Driver& driver, unsigned number, void* pointer) {
  const UntypedArgs args{pointer};
  std::unique_lock lock(driver.mutex);
  // clang-format off
  switch (number) {
    case _IOC_NR(AMDKFD_IOC_GET_VERSION):               return get_version(driver, args);
    case _IOC_NR(AMDKFD_IOC_GET_CLOCK_COUNTERS):        return read_clocks(driver, args);
    case _IOC_NR(AMDKFD_IOC_GET_PROCESS_APERTURES_NEW): return get_apertures(driver, args);
    case _IOC_NR(AMDKFD_IOC_GET_TILE_CONFIG):           return get_tiling(driver, args);
    case _IOC_NR(AMDKFD_IOC_SET_XNACK_MODE):            return set_xnack(driver, args);
    case kEnableRuntime:                                return enable_runtime(driver, args);
    case _IOC_NR(AMDKFD_IOC_ALLOC_MEMORY_OF_GPU):       return allocate(driver, args);
    case _IOC_NR(AMDKFD_IOC_FREE_MEMORY_OF_GPU):        return release(driver, args);
    case _IOC_NR(AMDKFD_IOC_MAP_MEMORY_TO_GPU):         return set_mapped<true>(driver, args);
    case _IOC_NR(AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU):     return set_mapped<false>(driver, args);
    case kAvailableMemory:                              return get_available_memory(driver, args);
    case _IOC_NR(AMDKFD_IOC_SVM):                       return share_virtual_memory(driver, args);
    case kExportDmabuf:                                 return export_dmabuf(driver, args);
    case _IOC_NR(AMDKFD_IOC_GET_DMABUF_INFO):           return describe_dmabuf(driver, args);
    case _IOC_NR(AMDKFD_IOC_IMPORT_DMABUF):             return import_dmabuf(driver, args);
    case kExportIpcHandle:                              return export_ipc_handle(driver, args);
    case kImportIpcHandle:                              return import_ipc_handle(driver, args);
    case _IOC_NR(AMDKFD_IOC_CREATE_QUEUE):              return create_queue(driver, args);
    case _IOC_NR(AMDKFD_IOC_UPDATE_QUEUE):              return update_queue(driver, args);
    case _IOC_NR(AMDKFD_IOC_DESTROY_QUEUE):             return destroy_queue(driver, args);
    case _IOC_NR(AMDKFD_IOC_CREATE_EVENT):              return driver.events.create(args);
    case _IOC_NR(AMDKFD_IOC_DESTROY_EVENT):             return driver.events.destroy(args);
    case _IOC_NR(AMDKFD_IOC_SET_EVENT):                 return driver.events.set(args);
    case _IOC_NR(AMDKFD_IOC_RESET_EVENT):               return driver.events.reset(args);
    // clang-format on
    case _IOC_NR(AMDKFD_IOC_WAIT_EVENTS):
      driver.wake_engine();
      return driver.events.wait(lock, args);
    // These set up things that are not simulated.
    case _IOC_NR(AMDKFD_IOC_ACQUIRE_VM):
    case _IOC_NR(AMDKFD_IOC_SET_MEMORY_POLICY):
    case _IOC_NR(AMDKFD_IOC_SET_SCRATCH_BACKING_VA):
    case _IOC_NR(AMDKFD_IOC_SET_TRAP_HANDLER):
    case _IOC_NR(AMDKFD_IOC_SET_CU_MASK):
    case _IOC_NR(AMDKFD_IOC_ALLOC_QUEUE_GWS):
      return 0;
    default:
      return ENOTTY;
  }
}

}  // namespace simgpu
