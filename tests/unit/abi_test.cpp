// The shim's own declarations against real HIP and HSA headers: the installed ones, and again ROCm 7's.
#include "shim/hip/abi.h"

#include <hip/hip_runtime_api.h>
#include <hsa/hsa_ext_amd.h>
#include <hsa/hsa_ven_amd_loader.h>

#include "shim/hsa/abi.h"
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
           {hip::kInvalidDevicePointer, hipErrorInvalidDevicePointer},
           {hip::kCaptureInvalidated, hipErrorStreamCaptureInvalidated},
           {hip::kCaptureWrongThread, hipErrorStreamCaptureWrongThread},
           {hip::kHostCoherent, hipHostMallocCoherent},
           {hip::kHostNonCoherent, hipHostMallocNonCoherent},
           {hip::kAdviseCoarseGrain, hipMemAdviseSetCoarseGrain},
           {hip::kCaptureRelaxed, hipStreamCaptureModeRelaxed},
           {hip::kAttributeIntegrated, hipDeviceAttributeIntegrated},
           {hip::kAttributePciBus, hipDeviceAttributePciBusId},
           {hip::kAttributePciDevice, hipDeviceAttributePciDeviceId},
           {hip::kPointerIsManaged, HIP_POINTER_ATTRIBUTE_IS_MANAGED},
           {hsa::kAgentDevice, HSA_AGENT_INFO_DEVICE},
           {hsa::kAgentProfile, HSA_AGENT_INFO_PROFILE},
           {hsa::kAgentPciLocation, HSA_AMD_AGENT_INFO_BDFID},
           {hsa::kAgentPciDomain, HSA_AMD_AGENT_INFO_DOMAIN},
           {hsa::kPoolSize, HSA_AMD_MEMORY_POOL_INFO_SIZE},
           {hip::kLaunchFailure, hipErrorLaunchFailure},
           {static_cast<int>(hip::PoolAttribute::kReleaseThreshold), hipMemPoolAttrReleaseThreshold},
           {static_cast<int>(hip::PoolAttribute::kUsedPeak), hipMemPoolAttrUsedMemHigh},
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
    CHECK(std::count(hip::kStickyErrors.begin(), hip::kStickyErrors.end(), error) == 1);
  SAME_PLACE(hsa::SystemEvent, fault.address, hsa_amd_event_t, memory_fault.virtual_address);
  SAME_PLACE(hsa::SystemEvent, fault.reasons, hsa_amd_event_t, memory_fault.fault_reason_mask);
  SAME_PLACE(hsa::LoaderFunctions, read_from_file, hsa_ven_amd_loader_1_02_pfn_t,
             hsa_ven_amd_loader_code_object_reader_create_from_file_with_offset_size);
}

#ifdef EXPECTS_ROCM_7
TEST_CASE("what newer headers add is as the shim declares it") {
  CHECK(HIP_VERSION_MAJOR == 7);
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
