// HSA's packets: kernels, barriers, and AMD's own.
#include <hsa/amd_hsa_signal.h>
#include <hsa/hsa_ext_amd.h>

#include <bit>
#include <utility>

#include "tests/simgpu/driver.h"
#include "tests/simgpu/host_kernel.h"
#include "tests/simgpu/runtime_kernels.h"

namespace simgpu {
namespace {

using Packet = std::array<uint64_t, 8>;

/// AMD's packet that waits for a signal to have a certain value.
struct ValueBarrier {
  uint16_t header;
  uint8_t format;
  uint64_t signal;
  int64_t operand;
  int64_t mask;
  hsa_signal_condition32_t condition;
  std::array<uint64_t, 2> reserved;
  uint64_t completion;
};

std::atomic_ref<int64_t> value_of(PageTable& memory, uint64_t signal) {
  return memory.shared<int64_t>(signal + offsetof(amd_signal_t, value));
}

bool may_pass(PageTable& memory, const hsa_barrier_and_packet_t& barrier, bool any_will_do) {
  bool any_done = false;
  bool any_pending = false;
  for (const hsa_signal_t signal : barrier.dep_signal) {
    if (signal.handle != 0) (value_of(memory, signal.handle) == 0 ? any_done : any_pending) = true;
  }
  return !any_pending || (any_will_do && any_done);
}

bool may_pass(PageTable& memory, const ValueBarrier& barrier) {
  if (barrier.signal == 0) return true;
  const int64_t value = value_of(memory, barrier.signal) & barrier.mask;
  if (barrier.condition == HSA_SIGNAL_CONDITION_EQ) return value == barrier.operand;
  if (barrier.condition == HSA_SIGNAL_CONDITION_NE) return value != barrier.operand;
  return (value < barrier.operand) == (barrier.condition == HSA_SIGNAL_CONDITION_LT);
}

void announce_completion(Driver& driver, PageTable& memory, uint64_t signal, uint64_t start_ticks) {
  // Read first: as soon as its value has changed, the runtime may destroy the signal.
  const auto before = memory.get<amd_signal_t>(signal);
  memory.shared<uint64_t>(signal + offsetof(amd_signal_t, start_ts)) = start_ticks;
  memory.shared<uint64_t>(signal + offsetof(amd_signal_t, end_ts)) = gpu_ticks();
  --value_of(memory, signal);
  if (before.event_mailbox_ptr != 0) driver.events.set(before.event_id);
}

class ComputeQueue final : public Queue {
 public:
  using Queue::Queue;

  bool step(Driver& driver, PageTable& memory) override {
    const uint64_t index = memory.shared<uint64_t>(setup.read_pointer_address);
    if (index >= memory.shared<uint64_t>(setup.write_pointer_address)) return false;
    const uint64_t slot = setup.ring_base_address + index * sizeof(Packet) % setup.ring_size;
    // The runtime claims a slot first, and writes its header last.
    const auto header = memory.shared<uint16_t>(slot);
    const auto type = static_cast<hsa_packet_type_t>(header & 0xff);
    if (type == HSA_PACKET_TYPE_INVALID) return false;
    const auto packet = memory.get<Packet>(slot);
    const uint64_t start_ticks = gpu_ticks();
    if (!carry_out(driver, memory, type, packet)) return false;
    header = HSA_PACKET_TYPE_INVALID;
    memory.shared<uint64_t>(setup.read_pointer_address) = index + 1;
    if (packet.back() != 0) announce_completion(driver, memory, packet.back(), start_ticks);
    return true;
  }

 private:
  bool carry_out(Driver& driver, PageTable& memory, hsa_packet_type_t type, const Packet& packet) {
    constexpr uint8_t kValueBarrier = 2;
    if (type == HSA_PACKET_TYPE_KERNEL_DISPATCH)
      return dispatch(driver, memory, std::bit_cast<hsa_kernel_dispatch_packet_t>(packet));
    if (type != HSA_PACKET_TYPE_VENDOR_SPECIFIC)
      return may_pass(memory, std::bit_cast<hsa_barrier_and_packet_t>(packet), type == HSA_PACKET_TYPE_BARRIER_OR);
    const auto barrier = std::bit_cast<ValueBarrier>(packet);
    if (barrier.format == kValueBarrier) return may_pass(memory, barrier);
    // ROCr sends the other format, raw commands, to flush the instruction cache once it has loaded code.
    driver.kernels.forget();
    return true;
  }

  bool dispatch(Driver& driver, PageTable& memory, const hsa_kernel_dispatch_packet_t& packet) {
    if (kernel_ == nullptr) {
      const Dispatch launch{.arguments = reinterpret_cast<uint64_t>(packet.kernarg_address),
                            .grid = {packet.grid_size_x, packet.grid_size_y, packet.grid_size_z},
                            .block = {packet.workgroup_size_x, packet.workgroup_size_y, packet.workgroup_size_z}};
      const LoadedKernel& loaded = driver.kernels.at(memory, packet.kernel_object);
      // These are never held, since the runtime needs them to load the program's kernels.
      if (loaded.belongs_to_runtime()) return run_runtime_kernel(memory, loaded, launch);
      if (driver.interference.hold_kernels) return false;
      if (const auto interfere = std::exchange(driver.interference.before_next_kernel, {})) interfere();
      kernel_ = HostKernel::start(memory, loaded.name, launch);
    }
    if (kernel_ != nullptr && !kernel_->run_a_while()) return false;
    kernel_.reset();
    return true;
  }

  std::unique_ptr<HostKernel> kernel_;  ///< The one that has begun and not ended.
};

}  // namespace

std::unique_ptr<Queue> make_compute_queue(size_t gpu, const kfd_ioctl_create_queue_args& args) {
  return std::make_unique<ComputeQueue>(gpu, args);
}

}  // namespace simgpu
