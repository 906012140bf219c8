// Below HIP: the driver's allocations, the code objects that it loads, and its faults.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "shim/hip/kernels.h"
#include "shim/hsa/driver.h"
#include "shim/policy/address_hold.h"
#include "shim/record/call.h"

#define HSA_HOOK(name, parameters) HIPSENTRY_HOOK(LayerCall, name, parameters)

namespace hipsentry {
namespace {

std::atomic<int> hsa_users = 0;

std::string fault_reasons(uint32_t mask) {
  constexpr auto kReasons =
      names("page not present", "write to a read-only page", "execution of a no-execute page", "host access only",
            "DRAM ECC failure", "the address is imprecise", "SRAM ECC failure");
  std::vector<std::string_view> given;
  for (size_t bit = 0; bit < kReasons.size(); ++bit) {
    if ((mask >> bit & 1) != 0) given.push_back(kReasons[bit]);
  }
  return fmt::format("{}", fmt::join(given, "; "));
}

/// Runs on a thread of the runtime's. Answering with an error leaves the fault to the runtime, as if unseen.
int on_system_event(const hsa::FaultEvent* event, void* /*data*/) {
  if (event->type == hsa::FaultEvent::kMemoryFault) {
    record_alone(
        {}, Fault{{event->address}, fault_reasons(event->reasons), (event->reasons & hsa::FaultEvent::kReadOnly) != 0},
        false);
  }
  return hsa::kError;
}

/// A program that does not use HIP has its devices described from here.
void introduce(LayerCall& call, const hsa::Gpu& gpu) {
  call.set_device(gpu.index);
  Recorder* recorder = Recorder::attached();
  if (recorder != nullptr && recorder->inspect([&](Model& model) {
        return model.summary.runtimes.empty() && model.summary.device(gpu.index).info.capacity == 0;
      })) {
    call.record(DeviceFound{.name = gpu.name, .capacity = gpu.capacity, .apu = gpu.apu});
  }
}

int record_allocation(LayerCall& call, uint64_t pool, size_t size, void* const* out) {
  const int status = call.forward();
  if (status != hsa::kSuccess) return status;
  const auto gpu = hsa::gpu_with_pool(pool);
  if (gpu && this_thread().call == nullptr) introduce(call, *gpu);
  call.record(DriverAlloc{.address = Address::of(*out), .size = size, .host = !gpu});
  return status;
}

}  // namespace

HSA_HOOK(hsa_init, ()) {
  const int status = call.forward();
  // Handlers last until the last user shuts the runtime down.
  if (status == hsa::kSuccess && hsa_users++ == 0 && Recorder::attach() != nullptr) {
    hsa::survey(call.function());
    hsa::add_fault_handler(on_system_event);
  }
  return status;
}

HSA_HOOK(hsa_shut_down, ()) {
  const int status = call.forward();
  if (status == hsa::kSuccess) --hsa_users;
  return status;
}

HSA_HOOK(hsa_amd_memory_pool_allocate, (uint64_t pool, size_t size, uint32_t /*flags*/, void** out)) {
  return record_allocation(call, pool, size, out);
}

HSA_HOOK(hsa_memory_allocate, (uint64_t region, size_t size, void** out)) {
  return record_allocation(call, region, size, out);
}

HSA_HOOK(hsa_amd_memory_pool_free, (void* pointer)) {
  if (pointer == nullptr) return call.forward();
  call.record(DriverFree{Address::of(pointer)});
  const int status = call.forward();
  if (status == hsa::kSuccess) hold_address(Address::of(pointer));
  return status;
}
HIPSENTRY_ALIAS(hsa_memory_free, hsa_amd_memory_pool_free)

HSA_HOOK(hsa_code_object_reader_create_from_memory, (const char* image, size_t size, void* /*reader*/)) {
  if (image != nullptr && Recorder::attached() != nullptr) learn_layouts({image, size});
  return call.forward();
}

}  // namespace hipsentry
