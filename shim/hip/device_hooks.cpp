// The current device, the last error, and the queries that must show redirected memory as the device's own.
#include <cstring>

#include "shim/hip/stream_calls.h"
#include "shim/policy/device_plan.h"
#include "shim/policy/pool_hold.h"
#include "shim/policy/redirect.h"

namespace hipsentry {
namespace {

/// Forwards a query, and then puts the device's size as the program should see it at `total`.
int report_total(HipCall& call, int device, void* total) {
  const DevicePlan plan = plan_for(call, device);
  const int status = call.observe();
  if (status == Call::kSuccess && plan.redirect && total != nullptr)
    std::memcpy(total, &plan.shown_total, sizeof(size_t));
  return status;
}

void show_as_device_memory(const HipCall& call, int attribute, void* value) {
  if (attribute == hip::kPointerMemoryType) *static_cast<int*>(value) = call.runtime().memory_types().device;
  if (attribute == hip::kPointerHostPointer) *static_cast<void**>(value) = nullptr;
  if (attribute == hip::kPointerIsManaged) *static_cast<bool*>(value) = false;
}

}  // namespace

HIP_HOOK(hipSetDevice, (int device)) {
  const int status = call.observe();
  if (status == Call::kSuccess) call.runtime().remember_device(device);
  return status;
}

HIP_HOOK(hipSetValidDevices, (int* devices, int /*count*/)) { return change_context(call, devices); }
HIP_HOOK(hipCtxCreate, (void** context, unsigned /*flags*/, int /*device*/)) { return change_context(call, context); }
HIPSENTRY_SAME_CALL(HipCall, hipCtxSetCurrent, change_context)
HIPSENTRY_SAME_CALL(HipCall, hipCtxPushCurrent, change_context)
HIPSENTRY_SAME_CALL(HipCall, hipCtxPopCurrent, change_context)
HIPSENTRY_SAME_CALL(HipCall, hipCtxDestroy, change_context)

// These two must not make any call of their own first, so they are not HipCalls.

HIPSENTRY_HOOK(LayerCall, hipGetLastError, ()) {
  const int status = call.forward();
  const int displaced = this_thread().call == nullptr ? std::exchange(this_thread().displaced_error, 0) : 0;
  return status != Call::kSuccess ? status : displaced;
}

HIPSENTRY_HOOK(LayerCall, hipPeekAtLastError, ()) {
  const int status = call.forward();
  return status != Call::kSuccess || this_thread().call != nullptr ? status : this_thread().displaced_error;
}

HIP_HOOK(hipMemGetInfo, (size_t * free, size_t* total)) {
  const DevicePlan plan = plan_for(call, call.device());
  const uint64_t held = taken_by_pool_hold(call);
  const int status = report_total(call, call.device(), total);
  if (status != Call::kSuccess || free == nullptr) return status;
  *free += held;
  if (plan.redirect) *free = shown_free(plan, *free);
  return status;
}

HIP_HOOK(hipDeviceTotalMem, (size_t * total, int device)) { return report_total(call, device, total); }

HIP_HOOK(hipGetDeviceProperties, (char* properties, int device)) {
  return report_total(call, device, properties != nullptr ? properties + hip::kProperties5.total_memory : nullptr);
}
HIPSENTRY_ALIAS(hipGetDevicePropertiesR0000, hipGetDeviceProperties)

HIP_HOOK(hipGetDevicePropertiesR0600, (char* properties, int device)) {
  return report_total(call, device, properties != nullptr ? properties + hip::kProperties6.total_memory : nullptr);
}

// Programs ask these about any pointer, and failure is an answer, so it is not recorded.

HIP_HOOK(hipPointerGetAttributes, (hip::PointerAttributes * attributes, const void* pointer)) {
  const int status = call.forward();
  if (status == Call::kSuccess && is_redirected(pointer)) {
    *attributes = {.memory_type = call.runtime().memory_types().device,
                   .device = attributes->device,
                   .device_pointer = attributes->device_pointer};
  }
  return status;
}

HIP_HOOK(hipPointerGetAttribute, (void* value, int attribute, void* pointer)) {
  const int status = call.forward();
  if (status != Call::kSuccess || !is_redirected(pointer)) return status;
  show_as_device_memory(call, attribute, value);
  return attribute == hip::kPointerHostPointer ? call.runtime().refuse() : status;
}

HIP_HOOK(hipDrvPointerGetAttributes, (unsigned count, const int* attributes, void** values, void* pointer)) {
  const int status = call.forward();
  if (status != Call::kSuccess || !is_redirected(pointer)) return status;
  for (unsigned i = 0; i < count; ++i) show_as_device_memory(call, attributes[i], values[i]);
  return status;
}

HIP_HOOK(hipHostGetFlags, (unsigned* /*flags*/, void* pointer)) {
  return is_redirected(pointer) ? call.runtime().refuse() : call.forward();
}

}  // namespace hipsentry
