#include "shim/cuda/runtime.h"

namespace hipsentry {

Runtime& CudaDriver::of(const void* function) {
  constexpr uint32_t kIndex = 0;
  static std::mutex mutex;
  static CudaDriver* driver = nullptr;
  const Lock lock(mutex);
  if (driver != nullptr) return *driver;
  // The function may be another interposer's.
  LoadedObject library = *LoadedObject::containing(function);
  for (const LoadedObject& object : LoadedObject::all()) {
    if (library.symbol("cuGetErrorName") == nullptr) library = object;
  }
  return *(driver = new CudaDriver(kIndex, library));
}

[[gnu::hot]] KnownKernel CudaDriver::kernel(const void* handle) {
  {
    const CallLock lock;
    if (const auto known = kernels_.find(handle); known != kernels_.end()) [[likely]]
      return known->second;
  }
  return learn_kernel(handle);
}

KnownKernel CudaDriver::learn_kernel(const void* handle) {
  Recorder* recorder = Recorder::attached();
  if (handle == nullptr || recorder == nullptr) return {};
  KnownKernel kernel;
  for (const auto& [get_name, get_parameter] :
       {std::pair{"cuFuncGetName", "cuFuncGetParamInfo"}, std::pair{"cuKernelGetName", "cuKernelGetParamInfo"}}) {
    const char* name = nullptr;
    if (invoke(get_name, &name, handle) != Call::kSuccess || name == nullptr) continue;
    kernel.id = recorder->kernel(name);
    Layout layout;
    size_t offset = 0;
    size_t size = 0;
    int status = Call::kSuccess;
    while ((status = invoke(get_parameter, handle, layout.size(), &offset, &size)) == Call::kSuccess) {
      layout.push_back({static_cast<uint32_t>(offset), static_cast<uint32_t>(size)});
    }
    if (status == Call::kInvalidValue) kernel.layout = *shared_layout(layout);  // That is how the list ends.
    break;
  }
  const CallLock lock;
  return kernels_[handle] = kernel;
}

void CudaDriver::forget_kernels() {
  const CallLock lock;
  kernels_.clear();
}

void CudaDriver::introduce_device(Call& call) {
  const int32_t device = call.device();
  if ((introduced_.fetch_or(Mapping::bit(device)) & Mapping::bit(device)) != 0) return;
  std::array<char, 256> name{};
  size_t total = 0;
  invoke("cuDeviceGetName", name.data(), static_cast<int>(name.size() - 1), device);
  invoke("cuDeviceTotalMem_v2", &total, device);
  call.record(DeviceFound{.name = name.data(), .capacity = total, .reason = "an NVIDIA GPU"});
}

Error CudaDriver::describe(int status) const {
  const char* name = nullptr;
  invoke("cuGetErrorName", status, &name);
  return error_named(status, name);
}

int32_t CudaDriver::ask_device() const {
  int device = 0;
  return invoke("cuCtxGetDevice", &device) == Call::kSuccess ? device : 0;
}

}  // namespace hipsentry
