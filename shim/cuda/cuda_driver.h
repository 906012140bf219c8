// NVIDIA's driver library, which is where a HIP program built for that platform ends up. To the shim it is a runtime.
#pragma once

#include "shim/gpu/gpu_runtime.h"
#include "shim/gpu/kernel_layout.h"
#include "shim/gpu/runtime_function.h"

namespace hipsentry {

namespace cuda {

/// For memory that stays on a device.
struct AllocationProperties {
  int type = 1;
  int handle_types = 0;
  int location_type = 1;
  int device = 0;
  std::array<uint64_t, 2> rest{};
};

/// To read and write.
struct AccessGrant {
  int location_type = 1;
  int device = 0;
  int flags = 3;
};

}  // namespace cuda

/// The driver's functions that the shim calls for itself.
struct CudaFunctions {
  using KernelName = RuntimeFunction<const char**, const void*>;
  using KernelParameter = RuntimeFunction<const void*, size_t, size_t*, size_t*>;

  LoadedObject library;
  RuntimeFunction<int, const char**> error_name{library, "cuGetErrorName"};

  RuntimeFunction<int*> context_device{library, "cuCtxGetDevice"};
  RuntimeFunction<void*> push_context{library, "cuCtxPushCurrent_v2"};
  RuntimeFunction<void**> pop_context{library, "cuCtxPopCurrent_v2"};
  RuntimeFunction<> synchronize_context{library, "cuCtxSynchronize"};
  RuntimeFunction<char*, int, int> device_name{library, "cuDeviceGetName"};
  RuntimeFunction<size_t*, int> device_memory{library, "cuDeviceTotalMem_v2"};
  RuntimeFunction<int*> device_count{library, "cuDeviceGetCount"};
  RuntimeFunction<int*, int, int> can_access_peer{library, "cuDeviceCanAccessPeer"};
  RuntimeFunction<void**, int> retain_context{library, "cuDevicePrimaryCtxRetain"};
  RuntimeFunction<int> release_context{library, "cuDevicePrimaryCtxRelease_v2"};
  RuntimeFunction<size_t*, size_t*> memory_info{library, "cuMemGetInfo_v2"};

  RuntimeFunction<void*> free{library, "cuMemFree_v2"};
  RuntimeFunction<void*> free_host{library, "cuMemFreeHost"};
  RuntimeFunction<void*, int, void*> pointer_attribute{library, "cuPointerGetAttribute"};
  RuntimeFunction<void**, size_t*, void*> address_range{library, "cuMemGetAddressRange_v2"};
  RuntimeFunction<void*, const void*, size_t, Handle> copy_async{library, "cuMemcpyAsync"};
  RuntimeFunction<void*, uint8_t, size_t, Handle> fill_async{library, "cuMemsetD8Async"};
  RuntimeFunction<void*, size_t, unsigned> host_register{library, "cuMemHostRegister_v2"};
  RuntimeFunction<void**, void*, unsigned> device_pointer_of_host{library, "cuMemHostGetDevicePointer_v2"};

  RuntimeFunction<Handle*, unsigned> stream_create{library, "cuStreamCreate"};
  RuntimeFunction<Handle> stream_synchronize{library, "cuStreamSynchronize"};
  RuntimeFunction<Handle> stream_destroy{library, "cuStreamDestroy_v2"};
  RuntimeFunction<int*> exchange_capture_mode{library, "cuThreadExchangeStreamCaptureMode"};

  RuntimeFunction<Handle> stream_query{library, "cuStreamQuery"};
  RuntimeFunction<Handle, Handle, unsigned> stream_wait{library, "cuStreamWaitEvent"};
  RuntimeFunction<Handle, void*, uint32_t, unsigned> stream_write{library, "cuStreamWriteValue32_v2"};
  RuntimeFunction<Handle*, unsigned> event_create{library, "cuEventCreate"};
  RuntimeFunction<Handle, Handle> event_record{library, "cuEventRecord"};
  RuntimeFunction<Handle> event_query{library, "cuEventQuery"};
  RuntimeFunction<Handle> event_destroy{library, "cuEventDestroy_v2"};

  RuntimeFunction<size_t*, const cuda::AllocationProperties*, int> granularity{library,
                                                                               "cuMemGetAllocationGranularity"};
  RuntimeFunction<void**, size_t, size_t, void*, uint64_t> reserve{library, "cuMemAddressReserve"};
  RuntimeFunction<void*, size_t> unreserve{library, "cuMemAddressFree"};
  RuntimeFunction<Handle*, size_t, const cuda::AllocationProperties*, uint64_t> create{library, "cuMemCreate"};
  RuntimeFunction<Handle> release{library, "cuMemRelease"};
  RuntimeFunction<void*, size_t, size_t, Handle, uint64_t> map{library, "cuMemMap"};
  RuntimeFunction<void*, size_t> unmap{library, "cuMemUnmap"};
  RuntimeFunction<void*, size_t, const cuda::AccessGrant*, size_t> set_access{library, "cuMemSetAccess"};

  // A launch may name a CUfunction or a CUkernel.
  KernelName function_name{library, "cuFuncGetName"};
  KernelParameter function_parameter{library, "cuFuncGetParamInfo"};
  KernelName kernel_name{library, "cuKernelGetName"};
  KernelParameter kernel_parameter{library, "cuKernelGetParamInfo"};
};

class CudaDriver final : public GpuRuntime {
 public:
  explicit CudaDriver(const LoadedObject& library) : cuda_{library} {}

  const CudaFunctions& functions() const { return cuda_; }

  struct KernelFacts {
    std::string name;
    std::optional<Layout> layout;  ///< The driver gives each parameter's place, but not whether it is a pointer.
  };
  std::optional<KernelFacts> describe_kernel(const void* handle) const;
  int32_t device_of_context(void* context) const;

  Error describe(int status) const override;
  int32_t current_device() const override;
  std::optional<DeviceFacts> describe_device(int32_t device) const override;
  bool honours_legacy_stream() const override { return true; }
  void exchange_capture_mode(int& mode) const override { cuda_.exchange_capture_mode(&mode); }

  int free(Address block) const override;
  std::optional<int32_t> device_of(Address block) const override;
  bool copy_directly(void* destination, const void* source, size_t size) const override;
  std::optional<int> wait_as_a_free_would(int32_t device) const override;

  bool leaves_gaps_around_blocks() const override { return false; }
  int allocate_between_gaps(void** out, size_t size) const override;
  int free_between_gaps(Range memory, int32_t device) const override;
  bool fill_directly(Range range, uint8_t value) const override;
  std::optional<Address> pin(Range memory) const override;
  int write_on_stream(Address place, uint32_t value, Handle stream) const override {
    return cuda_.stream_write(stream, place.pointer(), value, 0);
  }
  bool waits_before_destroying_stream() const override { return false; }
  void wait_on_stream(Handle stream, Handle event) const override { cuda_.stream_wait(stream, event, 0); }

  std::optional<uint64_t> free_memory() const override;
  int copy_on_stream(Range destination, const void* source, Handle stream) const override {
    return cuda_.copy_async(destination.address.pointer(), source, destination.size, stream);
  }
  int fill_on_stream(Range range, uint32_t value, size_t element, Handle stream) const override {
    return element == 1 ? cuda_.fill_async(range.address.pointer(), static_cast<uint8_t>(value), range.size, stream)
                        : kNotSupported;
  }
  int synchronize(Handle stream) const override { return cuda_.stream_synchronize(stream); }
  bool is_busy(Handle stream) const override { return cuda_.stream_query(stream) != kSuccess; }

  std::optional<Handle> record_event(Handle stream) const override;
  bool has_happened(Handle event) const override { return cuda_.event_query(event) == kSuccess; }
  void destroy_event(Handle event) const override { cuda_.event_destroy(event); }

 private:
  /// Gives `work` a new stream, and waits for that.
  template <class Work>
  bool on_own_stream(Work work) const;
  int grant_access(Range memory, int32_t device) const;

  CudaFunctions cuda_;
};

}  // namespace hipsentry
