// The HIP functions that the shim calls for itself. Tests check their parameters against real headers.
#pragma once

#include "shim/gpu/gpu_runtime.h"
#include "shim/gpu/runtime_function.h"
#include "shim/rocm/hip_abi.h"

namespace hipsentry {

struct HipFunctions {
  LoadedObject library;

  RuntimeFunction<> peek_at_last_error{library, "hipPeekAtLastError"};
  RuntimeFunction<> get_last_error{library, "hipGetLastError"};
  RuntimeFunction<int*> runtime_version{library, "hipRuntimeGetVersion"};

  RuntimeFunction<int*> get_device{library, "hipGetDevice"};
  RuntimeFunction<int> set_device{library, "hipSetDevice"};
  RuntimeFunction<int*, int, int> device_attribute{library, "hipDeviceGetAttribute"};
  RuntimeFunction<void*, int> device_properties_5{library, "hipGetDeviceProperties"};
  RuntimeFunction<void*, int> device_properties_6{library, "hipGetDevicePropertiesR0600"};
  RuntimeFunction<size_t*, size_t*> memory_info{library, "hipMemGetInfo"};

  RuntimeFunction<void**, size_t> malloc{library, "hipMalloc"};
  RuntimeFunction<void**, size_t, unsigned> host_malloc{library, "hipHostMalloc"};
  RuntimeFunction<void**, size_t, unsigned> malloc_managed{library, "hipMallocManaged"};
  RuntimeFunction<const void*, size_t, int, int> advise{library, "hipMemAdvise"};
  RuntimeFunction<void*> free{library, "hipFree"};
  RuntimeFunction<void*, Handle> free_async{library, "hipFreeAsync"};
  RuntimeFunction<void*, size_t*> block_size{library, "hipMemPtrGetInfo"};
  RuntimeFunction<void*, int, void*> pointer_attribute{library, "hipPointerGetAttribute"};
  RuntimeFunction<void**, size_t*, void*> address_range{library, "hipMemGetAddressRange"};
  RuntimeFunction<void**, void*, unsigned> device_pointer_of_host{library, "hipHostGetDevicePointer"};
  RuntimeFunction<void*, size_t, unsigned> host_register{library, "hipHostRegister"};
  RuntimeFunction<size_t*, const void*> symbol_size{library, "hipGetSymbolSize"};

  RuntimeFunction<void*, const void*, size_t, hip::CopyKind, Handle> copy_async{library, "hipMemcpyAsync"};
  RuntimeFunction<void*, uint32_t, size_t, Handle> fill_8_async{library, "hipMemsetAsync"};
  RuntimeFunction<void*, uint16_t, size_t, Handle> fill_16_async{library, "hipMemsetD16Async"};
  RuntimeFunction<void*, uint32_t, size_t, Handle> fill_32_async{library, "hipMemsetD32Async"};

  RuntimeFunction<Handle, void*, uint32_t, unsigned> stream_write{library, "hipStreamWriteValue32"};
  RuntimeFunction<Handle, Handle, unsigned> stream_wait{library, "hipStreamWaitEvent"};
  RuntimeFunction<Handle> stream_query{library, "hipStreamQuery"};
  RuntimeFunction<Handle> stream_synchronize{library, "hipStreamSynchronize"};
  RuntimeFunction<int*> exchange_capture_mode{library, "hipThreadExchangeStreamCaptureMode"};
  RuntimeFunction<Handle*, unsigned> event_create{library, "hipEventCreateWithFlags"};
  RuntimeFunction<Handle, Handle> event_record{library, "hipEventRecord"};
  RuntimeFunction<Handle> event_query{library, "hipEventQuery"};
  RuntimeFunction<Handle> event_destroy{library, "hipEventDestroy"};

  RuntimeFunction<const void**, int> default_pool{library, "hipDeviceGetDefaultMemPool"};
  RuntimeFunction<const void**, int> current_pool{library, "hipDeviceGetMemPool"};
  RuntimeFunction<const void*, PoolAttribute, void*> pool_attribute{library, "hipMemPoolGetAttribute"};
  RuntimeFunction<const void*, size_t> trim_pool{library, "hipMemPoolTrimTo"};

  RuntimeFunction<void*, const void*> function_attributes{library, "hipFuncGetAttributes"};
  RuntimeFunction<unsigned*, const void*> library_kernel_count{library, "hipLibraryGetKernelCount"};
  RuntimeFunction<const char**, const void*> kernel_name{library, "hipKernelGetName"};

  /// These two return text, and may be null.
  const char* (*error_name)(int status) = reinterpret_cast<decltype(error_name)>(library.symbol("hipGetErrorName"));
  const char* (*name_of_stub)(const void* stub, void* stream) =
      reinterpret_cast<decltype(name_of_stub)>(library.symbol("hipKernelNameRefByPtr"));
};

}  // namespace hipsentry
