// Every way to launch a kernel, and the calls that give kernels their handles.
#include <cstring>

#include "shim/hip/kernels.h"
#include "shim/interpose/routing.h"

namespace hipsentry {
namespace {

using hip::Dim3;

Launch stub_launch(HipCall& call, const void* stub, Dim3 grid, Dim3 block, void** arguments, void* stream) {
  return launch_of(kernel_of_stub(call, stub), call.stream(stream), grid.dimensions(), block.dimensions(), arguments,
                   nullptr);
}

Launch function_launch(HipCall& call, const void* function, Dim3 grid, Dim3 block, void** arguments, void** extra,
                       void* stream) {
  return launch_of(kernel_of_function(function), call.stream(stream), grid.dimensions(), block.dimensions(), arguments,
                   extra);
}

/// Some launches also record an event behind the kernel.
int with_stop_event(HipCall& call, int status, const void* event, const void* stream) {
  if (status == Call::kSuccess && event != nullptr) call.record(EventRecord{handle_of(event), call.stream(stream)});
  return status;
}

/// The Ext and Hcc launches count work-items, not blocks.
Dim3 in_blocks(Dim3 items, Dim3 block) {
  const auto count = [](uint32_t all, uint32_t each) {
    return each == 0 ? 0 : static_cast<uint32_t>(round_up(all, each) / each);
  };
  return {count(items.x, block.x), count(items.y, block.y), count(items.z, block.z)};
}

/// What hipConfigureCall and hipSetupArgument have said so far, for each thread.
struct PendingLaunches {
  struct Pending {
    Dim3 grid, block;
    void* stream;
    std::vector<char> arguments;
  };

  std::mutex mutex;
  std::unordered_map<uint32_t, Pending> by_thread;
};

constexpr size_t kMostDevices = 64;

}  // namespace

HIPSENTRY_FREQUENT(hipLaunchKernel)
HIP_HOOK_SPT(hipLaunchKernel,
             (const void* stub, Dim3 grid, Dim3 block, void** arguments, size_t /*shared*/, void* stream)) {
  return call.submit(stub_launch(call, stub, grid, block, arguments, stream));
}

HIP_HOOK_SPT(hipLaunchCooperativeKernel,
             (const void* stub, Dim3 grid, Dim3 block, void** arguments, unsigned /*shared*/, void* stream)) {
  return call.submit(stub_launch(call, stub, grid, block, arguments, stream));
}

HIP_HOOK(hipExtLaunchKernel, (const void* stub, Dim3 grid, Dim3 block, void** arguments, size_t /*shared*/,
                              void* stream, void* /*start*/, void* stop, int /*flags*/)) {
  return with_stop_event(call, call.submit(stub_launch(call, stub, grid, block, arguments, stream)), stop, stream);
}

HIP_HOOK(hipLaunchKernelExC, (const hip::LaunchConfig* config, const void* stub, void** arguments)) {
  if (config == nullptr) return call.observe();
  return call.submit(stub_launch(call, stub, config->grid, config->block, arguments, config->stream));
}

HIP_HOOK(hipLaunchCooperativeKernelMultiDevice, (const hip::LaunchParams* launches, int count, unsigned /*flags*/)) {
  if (launches == nullptr || static_cast<size_t>(count) > kMostDevices) return call.observe();
  for (const auto& one : std::span(launches, static_cast<size_t>(count))) {
    call.announce(stub_launch(call, one.function, one.grid, one.block, one.arguments, one.stream));
  }
  return call.complete();
}
HIPSENTRY_ALIAS(hipExtLaunchMultiKernelMultiDevice, hipLaunchCooperativeKernelMultiDevice)

HIP_HOOK(hipModuleLaunchKernel, (void* function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                                 unsigned bz, unsigned /*shared*/, void* stream, void** arguments, void** extra)) {
  return call.submit(function_launch(call, function, {gx, gy, gz}, {bx, by, bz}, arguments, extra, stream));
}

HIP_HOOK(hipModuleLaunchCooperativeKernel,
         (void* function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
          unsigned /*shared*/, void* stream, void** arguments)) {
  return call.submit(function_launch(call, function, {gx, gy, gz}, {bx, by, bz}, arguments, nullptr, stream));
}

HIP_HOOK(hipDrvLaunchKernelEx, (const hip::LaunchConfig* config, void* function, void** arguments, void** extra)) {
  if (config == nullptr) return call.observe();
  return call.submit(function_launch(call, function, config->grid, config->block, arguments, extra, config->stream));
}

HIP_HOOK(hipModuleLaunchCooperativeKernelMultiDevice,
         (const hip::FunctionLaunchParams* launches, unsigned count, unsigned /*flags*/)) {
  if (launches == nullptr || count > kMostDevices) return call.observe();
  for (const auto& one : std::span(launches, count)) {
    call.announce(function_launch(call, one.function, one.grid, one.block, one.arguments, nullptr, one.stream));
  }
  return call.complete();
}

HIP_HOOK(hipHccModuleLaunchKernel,
         (void* function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
          size_t /*shared*/, void* stream, void** arguments, void** extra, void* /*start*/, void* stop)) {
  const Dim3 block{bx, by, bz};
  const int status =
      call.submit(function_launch(call, function, in_blocks({gx, gy, gz}, block), block, arguments, extra, stream));
  return with_stop_event(call, status, stop, stream);
}
HIPSENTRY_ALIAS(_Z24hipHccModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_,
                hipHccModuleLaunchKernel)

HIP_HOOK(hipExtModuleLaunchKernel,
         (void* function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, size_t shared,
          void* stream, void** arguments, void** extra, void* start, void* stop, unsigned /*flags*/)) {
  return body_of_hipHccModuleLaunchKernel(call, function, gx, gy, gz, bx, by, bz, shared, stream, arguments, extra,
                                          start, stop);
}
HIPSENTRY_ALIAS(_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j,
                hipExtModuleLaunchKernel)

HIP_HOOK(hipConfigureCall, (Dim3 grid, Dim3 block, size_t /*shared*/, void* stream)) {
  auto& pending = immortal<PendingLaunches>();
  {
    const Lock lock(pending.mutex);
    pending.by_thread[thread_id()] = {grid, block, stream};
  }
  return call.observe();
}

HIP_HOOK(hipSetupArgument, (const void* value, size_t size, size_t offset)) {
  const int status = call.observe();
  auto& pending = immortal<PendingLaunches>();
  const Lock lock(pending.mutex);
  if (const auto found = pending.by_thread.find(thread_id());
      found != pending.by_thread.end() && status == Call::kSuccess && size > 0) {
    std::vector<char>& bytes = found->second.arguments;
    bytes.resize(std::max(bytes.size(), offset + size));
    std::memcpy(&bytes[offset], value, size);
  }
  return status;
}

HIP_HOOK(hipLaunchByPtr, (const void* stub)) {
  auto& pending = immortal<PendingLaunches>();
  PendingLaunches::Pending launch{};
  {
    const Lock lock(pending.mutex);
    if (auto node = pending.by_thread.extract(thread_id())) launch = std::move(node.mapped());
  }
  size_t size = launch.arguments.size();
  std::array<void*, 4> extra = {Address{1}.pointer(), launch.arguments.data(), Address{2}.pointer(), &size};
  return call.submit(launch_of(kernel_of_stub(call, stub), call.stream(launch.stream), launch.grid.dimensions(),
                               launch.block.dimensions(), nullptr, extra.data()));
}

HIP_HOOK(hipModuleLoad, (void** module, const void* /*path_or_image*/)) { return load_module(call, module); }
HIPSENTRY_ALIAS(hipModuleLoadData, hipModuleLoad)
HIPSENTRY_ALIAS(hipModuleLoadFatBinary, hipModuleLoad)

HIP_HOOK(hipModuleLoadDataEx,
         (void** module, const void* /*image*/, unsigned /*count*/, void* /*options*/, void* /*values*/)) {
  return load_module(call, module);
}

HIP_HOOK(hipModuleUnload, (void* module)) {
  forget_module(module);
  return call.observe();
}

HIP_HOOK(hipModuleGetFunction, (void** function, void* module, const char* name)) {
  return get_module_function(call, function, module, name);
}

// A library is a module whose code is loaded by the first call that needs it.

HIP_HOOK(hipLibraryLoadData,
         (void** library, const void* /*path_or_image*/, void* /*jit_options*/, void* /*jit_values*/,
          unsigned /*jit_count*/, void* /*options*/, void* /*values*/, unsigned /*count*/)) {
  return load_module(call, library);
}
HIPSENTRY_ALIAS(hipLibraryLoadFromFile, hipLibraryLoadData)
HIPSENTRY_ALIAS(hipLibraryUnload, hipModuleUnload)
HIPSENTRY_ALIAS(hipLibraryGetKernel, hipModuleGetFunction)

HIP_HOOK(hipLibraryGetKernelCount, (unsigned* /*count*/, void* library)) {
  return get_library_kernels(call, {}, library);
}

HIP_HOOK(hipLibraryEnumerateKernels, (void** kernels, unsigned room, void* library)) {
  return get_library_kernels(call, {kernels, kernels != nullptr ? room : 0}, library);
}

HIP_HOOK(hipGetFuncBySymbol, (void** function, const void* stub)) { return get_stub_function(call, function, stub); }

// This runs in the destructors of libraries that never used the GPU, so it must not start the recorder.
HIPSENTRY_HOOK(LayerCall, __hipUnregisterFatBinary, (void* /*modules*/)) {
  if (Recorder::attached() != nullptr) forget_stubs();
  return call.forward();
}

HIP_HOOK_SPT(hipGetProcAddress,
             (const char* /*symbol*/, void** function, int /*version*/, uint64_t /*flags*/, void* /*result*/)) {
  const int status = call.observe();
  if (status == Call::kSuccess) *function = intercepted(*function);
  return status;
}

HIP_HOOK_SPT(hipGetDriverEntryPoint, (const char* symbol, void** function, uint64_t flags, void* result)) {
  return body_of_hipGetProcAddress(call, symbol, function, 0, flags, result);
}

}  // namespace hipsentry
