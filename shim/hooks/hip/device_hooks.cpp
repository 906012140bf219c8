// The current device, the last error, and the queries that must show redirected memory as the device's own.
#include <cstring>

#include "shim/hooks/memory_calls.h"
#include "shim/hooks/stream_calls.h"

namespace hipsentry {
namespace {

/// Forwards a query, and then puts the device's size as the program should see it at `total`.
int report_total(HipCall& call, int device, void* total) {
  const DevicePlan plan = call.memory().plans.of(call.log(), device);
  const int status = call.observe();
  if (status == kSuccess && plan.redirect && total != nullptr) std::memcpy(total, &plan.shown_total, sizeof(size_t));
  return status;
}

void show_as_device_memory(const HipCall& call, int attribute, void* value) {
  if (attribute == hip::kPointerMemoryType) *static_cast<int*>(value) = call.runtime().memory_types().device;
  if (attribute == hip::kPointerHostPointer) *static_cast<void**>(value) = nullptr;
  if (attribute == hip::kPointerIsManaged) *static_cast<bool*>(value) = false;
}

}  // namespace

HOOK(HipCall, hipSetDevice, int device) {
  const int status = call.observe();
  if (status == kSuccess) call.remember_device(device);
  return status;
}

HOOK(HipCall, hipSetValidDevices, int* devices, int /*count*/) { return change_context(call, devices); }
HOOK(HipCall, hipCtxCreate, void** context, unsigned /*flags*/, int /*device*/) {
  return change_context(call, context);
}
HOOK_AS(HipCall, hipCtxSetCurrent, change_context)
HOOK_AS(HipCall, hipCtxPushCurrent, change_context)
HOOK_AS(HipCall, hipCtxPopCurrent, change_context)
HOOK_AS(HipCall, hipCtxDestroy, change_context)

// These two must not make any call of their own first, so they are not HipCalls.

HOOK(PlainCall, hipGetLastError) {
  const int status = call.forward();
  const int displaced = Call::in_progress == nullptr ? std::exchange(HipRuntime::displaced_error, 0) : 0;
  return status != kSuccess ? status : displaced;
}

HOOK(PlainCall, hipPeekAtLastError) {
  const int status = call.forward();
  return status != kSuccess || Call::in_progress != nullptr ? status : HipRuntime::displaced_error;
}

HOOK(HipCall, hipMemGetInfo, size_t* free, size_t* total) {
  const DevicePlan plan = call.memory().plans.of(call.log(), call.device());
  const uint64_t held = call.memory().pools.taken(call.device()) + call.memory().slots.idle_bytes(call.device());
  const int status = report_total(call, call.device(), total);
  if (status != kSuccess || free == nullptr) return status;
  *free += held;
  if (plan.redirect) *free = call.memory().plans.shown_free(plan, *free);
  return status;
}

HOOK(HipCall, hipDeviceTotalMem, size_t* total, int device) { return report_total(call, device, total); }

HOOK(HipCall, hipGetDeviceProperties, char* properties, int device) {
  return report_total(call, device, properties != nullptr ? properties + hip::kProperties5.total_memory : nullptr);
}
HOOK_AS(HipCall, hipGetDevicePropertiesR0000, on_hipGetDeviceProperties)

HOOK(HipCall, hipGetDevicePropertiesR0600, char* properties, int device) {
  return report_total(call, device, properties != nullptr ? properties + hip::kProperties6.total_memory : nullptr);
}

// Programs ask these about any pointer, and failure is an answer, so it is not recorded.

HOOK(HipCall, hipPointerGetAttributes, hip::PointerAttributes* attributes, const void* pointer) {
  const int status = call.forward();
  if (status == kSuccess && HipCall::is_redirected(pointer)) {
    *attributes = {.memory_type = call.runtime().memory_types().device,
                   .device = attributes->device,
                   .device_pointer = attributes->device_pointer};
  }
  return status;
}

HOOK(HipCall, hipPointerGetAttribute, void* value, int attribute, void* pointer) {
  const int status = call.forward();
  if (status == kSuccess) show_own_extent_in(attribute, value, pointer, false);
  if (status != kSuccess || !HipCall::is_redirected(pointer)) return status;
  show_as_device_memory(call, attribute, value);
  return attribute == hip::kPointerHostPointer ? call.runtime().refuse() : status;
}

HOOK(HipCall, hipDrvPointerGetAttributes, unsigned count, const int* attributes, void** values, void* pointer) {
  const int status = call.forward();
  for (unsigned i = 0; i < count && status == kSuccess; ++i)
    show_own_extent_in(attributes[i], values[i], pointer, false);
  if (status != kSuccess || !HipCall::is_redirected(pointer)) return status;
  for (unsigned i = 0; i < count; ++i) show_as_device_memory(call, attributes[i], values[i]);
  return status;
}

HOOK_AS(HipCall, hipMemGetAddressRange, get_address_range)
HOOK(HipCall, hipMemPtrGetInfo, void* pointer, size_t* size) { return get_address_range(call, nullptr, size, pointer); }

HOOK(HipCall, hipHostGetFlags, unsigned* /*flags*/, void* pointer) {
  return HipCall::is_redirected(pointer) ? call.runtime().refuse() : call.forward();
}

}  // namespace hipsentry
