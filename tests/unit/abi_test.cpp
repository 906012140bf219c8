// The shim's own declarations against real HIP and HSA headers: the installed ones, and again ROCm 7's.
#include <hip/hip_runtime_api.h>
#include <hsa/hsa_ext_amd.h>
#include <hsa/hsa_ven_amd_loader.h>

#include "shim/rocm/hip_abi.h"
#include "shim/rocm/hip_functions.h"
#include "shim/rocm/hsa_runtime.h"
#include "tests/support/catch.h"

#define SAME_PLACE(Ours, ours, Theirs, theirs) CHECK(offsetof(Ours, ours) == offsetof(Theirs, theirs))

namespace hipsentry::test {
namespace {

TEST_CASE("HIP's structs are as the shim declares them") {
  using DriverCopy3D = hip::DriverCopy3D<std::conditional_t<HIP_VERSION_MAJOR >= 6, size_t, uint32_t>>;
  SAME_PLACE(hip::Copy3D, source.linear.height, hipMemcpy3DParms, srcPtr.ysize);
  SAME_PLACE(hip::Copy3D, destination.position, hipMemcpy3DParms, dstPos);
  SAME_PLACE(hip::Copy3D, kind, hipMemcpy3DParms, kind);
  SAME_PLACE(hip::DriverCopy2D, destination.device, hip_Memcpy2D, dstDevice);
  SAME_PLACE(hip::DriverCopy2D, height, hip_Memcpy2D, Height);
  SAME_PLACE(DriverCopy3D, destination.memory_type, HIP_MEMCPY3D, dstMemoryType);
  SAME_PLACE(DriverCopy3D, depth, HIP_MEMCPY3D, Depth);
  SAME_PLACE(hip::LaunchParams, stream, hipLaunchParams, stream);
  SAME_PLACE(hip::KernelNodeParams, arguments, hipKernelNodeParams, kernelParams);
  SAME_PLACE(hip::MemsetNodeParams, width, hipMemsetParams, width);
  SAME_PLACE(hip::AccessDesc, flags, hipMemAccessDesc, flags);
  SAME_PLACE(hip::PointerAttributes, flags, hipPointerAttribute_t, allocationFlags);
  SAME_PLACE(hip::ExternalBufferDesc, size, hipExternalMemoryBufferDesc, size);
  CHECK(sizeof(hip::AllocNodeParams::pool) == sizeof(hipMemPoolProps));
  CHECK(sizeof(hip::IpcHandle) == sizeof(hipIpcMemHandle_t));
  const hip::PropertyLayout properties = HIP_VERSION_MAJOR >= 6 ? hip::kProperties6 : hip::kProperties5;
  CHECK(properties.total_memory == offsetof(hipDeviceProp_t, totalGlobalMem));
  CHECK(properties.architecture == offsetof(hipDeviceProp_t, gcnArchName));
}

TEST_CASE("HIP's and HSA's constants are as the shim declares them") {
  using MemoryFault = hsa::SystemEvent::MemoryFault;
  const hip::MemoryTypes types = HIP_VERSION_MAJOR >= 6 ? hip::kMemoryTypes6 : hip::kMemoryTypes5;
  for (const auto& [ours, theirs] : std::vector<std::pair<int64_t, int64_t>>{
           {types.device, hipMemoryTypeDevice},
           {types.unified, hipMemoryTypeUnified},
           {kInvalidDevicePointer, hipErrorInvalidDevicePointer},
           {kCaptureInvalidated, hipErrorStreamCaptureInvalidated},
           {kCaptureWrongThread, hipErrorStreamCaptureWrongThread},
           {hip::kHostCoherent, hipHostMallocCoherent},
           {hip::kHostNonCoherent, hipHostMallocNonCoherent},
           {hip::kAdviseCoarseGrain, hipMemAdviseSetCoarseGrain},
           {RelaxedCapture::kMode, hipStreamCaptureModeRelaxed},
           {hip::kAttributeIntegrated, hipDeviceAttributeIntegrated},
           {hip::kAttributePciBus, hipDeviceAttributePciBusId},
           {hip::kAttributePciDevice, hipDeviceAttributePciDeviceId},
           {hip::kPointerIsManaged, HIP_POINTER_ATTRIBUTE_IS_MANAGED},
           {hsa::kAgentDevice, HSA_AGENT_INFO_DEVICE},
           {hsa::kAgentProfile, HSA_AGENT_INFO_PROFILE},
           {hsa::kAgentPciLocation, HSA_AMD_AGENT_INFO_BDFID},
           {hsa::kAgentPciDomain, HSA_AMD_AGENT_INFO_DOMAIN},
           {hsa::kPoolSize, HSA_AMD_MEMORY_POOL_INFO_SIZE},
           {kLaunchFailure, hipErrorLaunchFailure},
           {static_cast<int>(PoolAttribute::kReleaseThreshold), hipMemPoolAttrReleaseThreshold},
           {static_cast<int>(PoolAttribute::kUsedPeak), hipMemPoolAttrUsedMemHigh},
           {hsa::kInvalidAllocation, HSA_STATUS_ERROR_INVALID_ALLOCATION},
           {hsa::kOutOfResources, HSA_STATUS_ERROR_OUT_OF_RESOURCES},
           {hsa::kApertureViolation, HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION},
           {hsa::kIllegalInstruction, HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION},
           {hsa::kException, HSA_STATUS_ERROR_EXCEPTION},
           {hsa::kLoaderExtension, HSA_EXTENSION_AMD_LOADER},
           {MemoryFault::kWrite, HSA_AMD_MEMORY_FAULT_READ_ONLY},
           {MemoryFault::kEcc, HSA_AMD_MEMORY_FAULT_DRAMECC | HSA_AMD_MEMORY_FAULT_SRAMECC}}) {
    CHECK(ours == theirs);
  }
  for (const int error : {hipErrorECCNotCorrectable, hipErrorIllegalAddress, hipErrorLaunchTimeOut, hipErrorAssert})
    CHECK(std::count(kStickyErrors.begin(), kStickyErrors.end(), error) == 1);
  SAME_PLACE(hsa::SystemEvent, fault.address, hsa_amd_event_t, memory_fault.virtual_address);
  SAME_PLACE(hsa::SystemEvent, fault.reasons, hsa_amd_event_t, memory_fault.fault_reason_mask);
  SAME_PLACE(hsa::LoaderFunctions, read_from_file, hsa_ven_amd_loader_1_02_pfn_t,
             hsa_ven_amd_loader_code_object_reader_create_from_file_with_offset_size);
}

/// The sizes of a function's parameters, negative for pointers and handles.
template <class... Args>
std::vector<long> shape() {
  return {(std::is_pointer_v<Args> || std::is_class_v<Args> || kIsAnyOf<Args, Handle, GpuId> ? -1 : 1) *
          long{sizeof(Args)}...};
}

template <class Table, class... Ours, class Result, class... Theirs>
bool same_shape(RuntimeFunction<Ours...> Table::* /*ours*/, Result (* /*theirs*/)(Theirs...)) {
  return shape<Ours...>() == shape<Theirs...>();
}

// Only the type is taken, so no library is needed. That leaves out the few functions that HIP's header overloads.
#define SAME_PARAMETERS(ours, theirs) \
  CHECK(same_shape(&ours, static_cast<decltype(&(theirs))>(nullptr)))  // NOLINT(bugprone-macro-parentheses)

TEST_CASE("the functions that the shim calls have the parameters that it gives them") {
  SAME_PARAMETERS(HipFunctions::peek_at_last_error, hipPeekAtLastError);
  SAME_PARAMETERS(HipFunctions::get_last_error, hipGetLastError);
  SAME_PARAMETERS(HipFunctions::runtime_version, hipRuntimeGetVersion);
  SAME_PARAMETERS(HipFunctions::get_device, hipGetDevice);
  SAME_PARAMETERS(HipFunctions::set_device, hipSetDevice);
  SAME_PARAMETERS(HipFunctions::device_attribute, hipDeviceGetAttribute);
  SAME_PARAMETERS(HipFunctions::device_properties_5, hipGetDeviceProperties);
  SAME_PARAMETERS(HipFunctions::memory_info, hipMemGetInfo);
  SAME_PARAMETERS(HipFunctions::advise, hipMemAdvise);
  SAME_PARAMETERS(HipFunctions::free, hipFree);
  SAME_PARAMETERS(HipFunctions::free_async, hipFreeAsync);
  SAME_PARAMETERS(HipFunctions::block_size, hipMemPtrGetInfo);
  SAME_PARAMETERS(HipFunctions::address_range, hipMemGetAddressRange);
  SAME_PARAMETERS(HipFunctions::device_pointer_of_host, hipHostGetDevicePointer);
  SAME_PARAMETERS(HipFunctions::copy_async, hipMemcpyAsync);
  SAME_PARAMETERS(HipFunctions::fill_8_async, hipMemsetAsync);
  SAME_PARAMETERS(HipFunctions::fill_16_async, hipMemsetD16Async);
  SAME_PARAMETERS(HipFunctions::fill_32_async, hipMemsetD32Async);
  SAME_PARAMETERS(HipFunctions::stream_query, hipStreamQuery);
  SAME_PARAMETERS(HipFunctions::stream_synchronize, hipStreamSynchronize);
  SAME_PARAMETERS(HipFunctions::exchange_capture_mode, hipThreadExchangeStreamCaptureMode);
  SAME_PARAMETERS(HipFunctions::event_create, hipEventCreateWithFlags);
  SAME_PARAMETERS(HipFunctions::event_record, hipEventRecord);
  SAME_PARAMETERS(HipFunctions::event_query, hipEventQuery);
  SAME_PARAMETERS(HipFunctions::event_destroy, hipEventDestroy);
  SAME_PARAMETERS(HipFunctions::current_pool, hipDeviceGetMemPool);
  SAME_PARAMETERS(HipFunctions::pool_attribute, hipMemPoolGetAttribute);
  SAME_PARAMETERS(HipFunctions::trim_pool, hipMemPoolTrimTo);
  SAME_PARAMETERS(HipFunctions::function_attributes, hipFuncGetAttributes);
  SAME_PARAMETERS(HsaFunctions::iterate_agents, hsa_iterate_agents);
  SAME_PARAMETERS(HsaFunctions::agent_info, hsa_agent_get_info);
  SAME_PARAMETERS(HsaFunctions::iterate_pools, hsa_amd_agent_iterate_memory_pools);
  SAME_PARAMETERS(HsaFunctions::free, hsa_amd_memory_pool_free);
  SAME_PARAMETERS(HsaFunctions::copy, hsa_memory_copy);
  SAME_PARAMETERS(HsaFunctions::status_text, hsa_status_string);
  SAME_PARAMETERS(HsaFunctions::add_event_handler, hsa_amd_register_system_event_handler);
}

#ifdef EXPECTS_ROCM_7
TEST_CASE("what newer headers add is as the shim declares it") {
  CHECK(HIP_VERSION_MAJOR == 7);
  SAME_PARAMETERS(HipFunctions::library_kernel_count, hipLibraryGetKernelCount);
  SAME_PARAMETERS(HipFunctions::kernel_name, hipKernelGetName);
  SAME_PLACE(hip::PeerCopy3D, destination.linear.pitch, hipMemcpy3DPeerParms, dstPtr.pitch);
  SAME_PLACE(hip::PeerCopy3D, extent, hipMemcpy3DPeerParms, extent);
  SAME_PLACE(hip::BatchCopy3D, destination.layer_height, hipMemcpy3DBatchOp, dst.op.ptr.layerHeight);
  SAME_PLACE(hip::BatchCopy3D, extent, hipMemcpy3DBatchOp, extent);
  SAME_PLACE(hip::CopyAttributes, flags, hipMemcpyAttributes, flags);
  SAME_PLACE(hip::PoolProps, limit, hipMemPoolProps, maxSize);
  SAME_PLACE(hip::AllocationProp, location, hipMemAllocationProp, location);
  SAME_PLACE(hip::LaunchConfig, stream, hipLaunchConfig_t, stream);
  SAME_PLACE(hip::LaunchConfig, stream, HIP_LAUNCH_CONFIG, hStream);
  SAME_PLACE(hip::FunctionLaunchParams, arguments, hipFunctionLaunchParams, kernelParams);
  SAME_PLACE(hip::GraphNodeParams, copy.copy, hipGraphNodeParams, memcpy.copyParams);
  SAME_PLACE(hip::GraphNodeParams, alloc.pointer, hipGraphNodeParams, alloc.dptr);
  SAME_PLACE(hsa::SystemEvent, exception.cause, hsa_amd_event_t, hw_exception.reset_cause);
  for (const auto& [ours, theirs] : std::vector<std::pair<int64_t, int64_t>>{
           {sizeof(hip::BatchCopy3D), sizeof(hipMemcpy3DBatchOp)},
           {sizeof(hip::CopyAttributes), sizeof(hipMemcpyAttributes)},
           {hip::BatchCopy3D::End::kPointer, hipMemcpyOperandTypePointer},
           {hip::kEventDisableSystemFence, hipEventDisableSystemFence},
           {hsa::kAgentMemoryAvailable, HSA_AMD_AGENT_INFO_MEMORY_AVAIL},
           {hsa::kAgentMemoryProperties, HSA_AMD_AGENT_INFO_MEMORY_PROPERTIES},
           {hsa::SystemEvent::kHardwareException, HSA_AMD_GPU_HW_EXCEPTION_EVENT},
           {hsa::SystemEvent::HardwareException::kEcc, HSA_AMD_HW_EXCEPTION_CAUSE_ECC}}) {
    CHECK(ours == theirs);
  }
}
#endif

}  // namespace
}  // namespace hipsentry::test
