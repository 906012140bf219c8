// The shim's own declarations against the installed HIP and HSA headers.
#include "shim/hip/abi.h"

#include <hip/hip_runtime_api.h>
#include <hsa/hsa_ext_amd.h>

#include "shim/hsa/driver.h"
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
  const hip::MemoryTypes types = HIP_VERSION_MAJOR >= 6 ? hip::kMemoryTypes6 : hip::kMemoryTypes5;
  for (const auto& [ours, theirs] :
       std::vector<std::pair<int64_t, int64_t>>{{types.device, hipMemoryTypeDevice},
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
                                                {hsa::FaultEvent::kReadOnly, HSA_AMD_MEMORY_FAULT_READ_ONLY}}) {
    CHECK(ours == theirs);
  }
  SAME_PLACE(hsa::FaultEvent, address, hsa_amd_event_t, memory_fault.virtual_address);
  SAME_PLACE(hsa::FaultEvent, reasons, hsa_amd_event_t, memory_fault.fault_reason_mask);
}

}  // namespace
}  // namespace hipsentry::test
