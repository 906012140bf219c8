// Every way to launch a kernel.
#include "shim/hooks/calls.h"

namespace hipsentry {
namespace {

using hip::Dim3;

Launch stub_launch(HipCall& call, const void* stub, Dim3 grid, Dim3 block, KernelArguments arguments, void* stream) {
  return call.launch_of(HipCall::shim().hip_kernels.of_stub(call.hip(), stub), stream, grid.dimensions(),
                        block.dimensions(), arguments);
}

Launch function_launch(HipCall& call, const void* function, Dim3 grid, Dim3 block, void** arguments, void** extra,
                       void* stream) {
  return call.launch_of(HipCall::shim().hip_kernels.of_function(function), stream, grid.dimensions(),
                        block.dimensions(), {arguments, extra});
}

/// Some launches also record an event behind the kernel.
int with_stop_event(HipCall& call, int status, const void* event, const void* stream) {
  if (status == kSuccess && event != nullptr) call.record(EventRecord{handle_of(event), call.stream(stream)});
  return status;
}

/// The Ext and Hcc launches count work-items, not blocks.
Dim3 in_blocks(Dim3 items, Dim3 block) {
  const auto count = [](uint32_t all, uint32_t each) {
    return each == 0 ? 0 : static_cast<uint32_t>(round_up(all, each) / each);
  };
  return {count(items.x, block.x), count(items.y, block.y), count(items.z, block.z)};
}

constexpr size_t kMostDevices = 64;

}  // namespace

HOOK_PAIR(HipCall, hipLaunchKernel, _spt, const void* stub, Dim3 grid, Dim3 block, void** arguments, size_t /*shared*/,
          void* stream) {
  return call.submit(stub_launch(call, stub, grid, block, {arguments, nullptr}, stream));
}

HOOK_PAIR(HipCall, hipLaunchCooperativeKernel, _spt, const void* stub, Dim3 grid, Dim3 block, void** arguments,
          unsigned /*shared*/, void* stream) {
  return call.submit(stub_launch(call, stub, grid, block, {arguments, nullptr}, stream));
}

HOOK(HipCall, hipExtLaunchKernel, const void* stub, Dim3 grid, Dim3 block, void** arguments, size_t /*shared*/,
     void* stream, void* /*start*/, void* stop, int /*flags*/) {
  return with_stop_event(call, call.submit(stub_launch(call, stub, grid, block, {arguments, nullptr}, stream)), stop,
                         stream);
}

HOOK(HipCall, hipLaunchKernelExC, const hip::LaunchConfig* config, const void* stub, void** arguments) {
  if (config == nullptr) return call.observe();
  return call.submit(stub_launch(call, stub, config->grid, config->block, {arguments, nullptr}, config->stream));
}

HOOK(HipCall, hipLaunchCooperativeKernelMultiDevice, const hip::LaunchParams* launches, int count, unsigned /*flags*/) {
  if (launches == nullptr || static_cast<size_t>(count) > kMostDevices) return call.observe();
  for (const auto& one : std::span(launches, static_cast<size_t>(count))) {
    call.announce(stub_launch(call, one.function, one.grid, one.block, {one.arguments, nullptr}, one.stream));
  }
  return call.complete();
}
HOOK_AS(HipCall, hipExtLaunchMultiKernelMultiDevice, on_hipLaunchCooperativeKernelMultiDevice)

HOOK(HipCall, hipModuleLaunchKernel, void* function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
     unsigned bz, unsigned /*shared*/, void* stream, void** arguments, void** extra) {
  return call.submit(function_launch(call, function, {gx, gy, gz}, {bx, by, bz}, arguments, extra, stream));
}

HOOK(HipCall, hipModuleLaunchCooperativeKernel, void* function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
     unsigned by, unsigned bz, unsigned /*shared*/, void* stream, void** arguments) {
  return call.submit(function_launch(call, function, {gx, gy, gz}, {bx, by, bz}, arguments, nullptr, stream));
}

HOOK(HipCall, hipDrvLaunchKernelEx, const hip::LaunchConfig* config, void* function, void** arguments, void** extra) {
  if (config == nullptr) return call.observe();
  return call.submit(function_launch(call, function, config->grid, config->block, arguments, extra, config->stream));
}

HOOK(HipCall, hipModuleLaunchCooperativeKernelMultiDevice, const hip::FunctionLaunchParams* launches, unsigned count,
     unsigned /*flags*/) {
  if (launches == nullptr || count > kMostDevices) return call.observe();
  for (const auto& one : std::span(launches, count)) {
    call.announce(function_launch(call, one.function, one.grid, one.block, one.arguments, nullptr, one.stream));
  }
  return call.complete();
}

HOOK(HipCall, hipHccModuleLaunchKernel, void* function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
     unsigned bz, size_t /*shared*/, void* stream, void** arguments, void** extra, void* /*start*/, void* stop) {
  const Dim3 block{bx, by, bz};
  const int status =
      call.submit(function_launch(call, function, in_blocks({gx, gy, gz}, block), block, arguments, extra, stream));
  return with_stop_event(call, status, stop, stream);
}
HOOK_AS(HipCall, _Z24hipHccModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_,
        on_hipHccModuleLaunchKernel)

HOOK(HipCall, hipExtModuleLaunchKernel, void* function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
     unsigned bz, size_t shared, void* stream, void** arguments, void** extra, void* start, void* stop,
     unsigned /*flags*/) {
  return on_hipHccModuleLaunchKernel(call, function, gx, gy, gz, bx, by, bz, shared, stream, arguments, extra, start,
                                     stop);
}
HOOK_AS(HipCall, _Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j,
        on_hipExtModuleLaunchKernel)

HOOK(HipCall, hipConfigureCall, Dim3 grid, Dim3 block, size_t /*shared*/, void* stream) {
  call.loaded().configured_launches.begin({grid, block, stream});
  return call.observe();
}

HOOK(HipCall, hipSetupArgument, const void* value, size_t size, size_t offset) {
  const int status = call.observe();
  if (status == kSuccess) call.loaded().configured_launches.set_argument(value, size, offset);
  return status;
}

HOOK(HipCall, hipLaunchByPtr, const void* stub) {
  const ConfiguredLaunches::Configuration launch = call.loaded().configured_launches.take();
  const KernelArguments arguments(std::string_view(launch.arguments.data(), launch.arguments.size()));
  return call.submit(stub_launch(call, stub, launch.grid, launch.block, arguments, launch.stream));
}

}  // namespace hipsentry
