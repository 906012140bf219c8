// The calls that load code and give kernels their handles, and those that give out the API's own functions.
#include "shim/hooks/calls.h"
#include "shim/interpose/routing.h"

namespace hipsentry {
namespace {

KernelRegistry& registry() { return HipCall::shim().hip_kernels; }

int load_module(HipCall& call, void* const* module) {
  LayoutCollector loaded;
  const int status = call.observe();
  if (status == kSuccess) registry().add_module(*module, loaded);
  return status;
}

/// `kernels` is the room that the call has for their handles.
int get_library_kernels(HipCall& call, std::span<void* const> kernels, const void* library) {
  LayoutCollector loaded;
  const int status = call.observe();
  if (status != kSuccess) return status;
  registry().extend_module(library, loaded);
  // Only HIP 7 has libraries, and there a call that succeeds leaves the last error alone.
  unsigned count = 0;
  if (!kernels.empty()) call.hip().library_kernel_count(&count, library);
  for (const void* kernel : kernels.first(std::min<size_t>(count, kernels.size()))) {
    const char* name = nullptr;
    if (call.hip().kernel_name(&name, kernel) == kSuccess) registry().add_function(kernel, name, library, loaded);
  }
  return status;
}

}  // namespace

HOOK(HipCall, hipModuleLoad, void** module, const void* /*path_or_image*/) { return load_module(call, module); }
HOOK_AS(HipCall, hipModuleLoadData, on_hipModuleLoad)
HOOK_AS(HipCall, hipModuleLoadFatBinary, on_hipModuleLoad)

HOOK(HipCall, hipModuleLoadDataEx, void** module, const void* /*image*/, unsigned /*count*/, void* /*options*/,
     void* /*values*/) {
  return load_module(call, module);
}

HOOK(HipCall, hipModuleUnload, void* module) {
  registry().forget_module(module);
  return call.observe();
}

HOOK(HipCall, hipModuleGetFunction, void** function, void* module, const char* name) {
  LayoutCollector loaded;
  const int status = call.observe();
  if (status == kSuccess) registry().add_function(*function, name, module, loaded);
  return status;
}

// A library is a module whose code is loaded by the first call that needs it.

HOOK(HipCall, hipLibraryLoadData, void** library, const void* /*path_or_image*/, void* /*jit_options*/,
     void* /*jit_values*/, unsigned /*jit_count*/, void* /*options*/, void* /*values*/, unsigned /*count*/) {
  return load_module(call, library);
}
HOOK_AS(HipCall, hipLibraryLoadFromFile, on_hipLibraryLoadData)
HOOK_AS(HipCall, hipLibraryUnload, on_hipModuleUnload)
HOOK_AS(HipCall, hipLibraryGetKernel, on_hipModuleGetFunction)

HOOK(HipCall, hipLibraryGetKernelCount, unsigned* /*count*/, void* library) {
  return get_library_kernels(call, {}, library);
}

HOOK(HipCall, hipLibraryEnumerateKernels, void** kernels, unsigned room, void* library) {
  return get_library_kernels(call, {kernels, kernels != nullptr ? room : 0}, library);
}

HOOK(HipCall, hipGetFuncBySymbol, void** function, const void* stub) {
  const KnownKernel kernel = registry().of_stub(call.hip(), stub);
  const int status = call.observe();
  if (status == kSuccess) registry().add_alias(*function, kernel);
  return status;
}

// This runs in the destructors of libraries that never used the GPU, so it must not start the recorder.
HOOK(LayerCall, __hipUnregisterFatBinary, void* /*modules*/) {
  registry().forget_stubs();
  return call.forward();
}

HOOK_PAIR(HipCall, hipGetProcAddress, _spt, const char* /*symbol*/, void** function, int /*version*/,
          uint64_t /*flags*/, void* /*result*/) {
  const int status = call.observe();
  if (status == kSuccess) *function = intercepted(*function);
  return status;
}

HOOK_PAIR(HipCall, hipGetDriverEntryPoint, _spt, const char* symbol, void** function, uint64_t flags, void* result) {
  return on_hipGetProcAddress(call, symbol, function, 0, flags, result);
}

}  // namespace hipsentry
