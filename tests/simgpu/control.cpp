// What a test program can do to the simulated GPU. tests/programs/scenario.h finds these with dlsym.
#include "tests/simgpu/driver.h"
#include "tests/simgpu/failures.h"

namespace simgpu {
namespace {

template <class Change>
auto with_driver(Change change) {
  Driver& driver = Driver::of_this_process();
  const std::lock_guard lock(driver.mutex);
  return change(driver);
}

void clear_in_page_tables(const void* address, bool PageTable::Entry::*right) {
  with_driver([&](Driver& driver) {
    for (Gpu& gpu : driver.gpus) {
      if (auto* found = gpu.memory.find(reinterpret_cast<uint64_t>(address))) found->second.*right = false;
    }
  });
}

[[noreturn]] void fail_by_name(const std::string& name) {
  if (name == "illegal-instruction") throw QueueError::kIllegalInstruction;
  if (name == "reset") throw GpuFailure::kResetAfterHang;
  if (name == "ecc-reset") throw GpuFailure::kResetAfterEccError;
  if (name == "ecc") throw GpuFailure::kEccError;
  give_up("there is no failure called " + name);
}

}  // namespace

/// While they are held, none of the program's kernels starts.
SIMGPU_EXPORT void simgpu_hold_kernels(bool held) {
  with_driver([&](Driver& driver) { driver.interference.hold_kernels = held; });
}

/// These change the whole mapping that has the address and tell nobody, as a bug in the driver would.
SIMGPU_EXPORT void simgpu_drop_mapping(const void* address) {
  clear_in_page_tables(address, &PageTable::Entry::present);
}
SIMGPU_EXPORT void simgpu_protect_mapping(const void* address) {
  clear_in_page_tables(address, &PageTable::Entry::writable);
}

/// The program's next kernel fails in a way that no source code can bring about.
SIMGPU_EXPORT void simgpu_fail_next_kernel(const char* how) {
  with_driver([&](Driver& driver) {
    driver.interference.before_next_kernel = [name = std::string(how)] { fail_by_name(name); };
  });
}

/// How often the driver has been asked to allocate, free, map or unmap.
SIMGPU_EXPORT uint64_t simgpu_memory_calls() {
  return with_driver([](const Driver& driver) { return driver.memory_calls; });
}

}  // namespace simgpu
