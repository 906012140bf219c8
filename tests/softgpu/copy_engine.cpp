// The DMA engines. A copy starts once its dependencies are met, whatever was submitted before it.
#include <hsa/hsa_ext_amd.h>

#include <vector>

#include "control.h"
#include "faults.h"
#include "machine.h"
#include "signals.h"

using namespace softgpu;

namespace {

hsa_status_t submit_copy(uint64_t agent, uint32_t count, const hsa_signal_t* dependencies, hsa_signal_t completion,
                         std::function<void(const Accessor&)> copy) {
  std::thread([=, waits = std::vector(dependencies, dependencies + count), copy = std::move(copy)] {
    for (const hsa_signal_t signal : waits) await(signal);
    wait_while_held();
    copy(Accessor{agent, kAllAgents});
    complete(completion);
  }).detach();
  return HSA_STATUS_SUCCESS;
}

uintptr_t row_address(const hsa_pitched_ptr_t& memory, const hsa_dim3_t& origin, size_t y, size_t z) {
  return reinterpret_cast<uintptr_t>(memory.base) + origin.x + (origin.y + y) * memory.pitch +
         (origin.z + z) * memory.slice;
}

}  // namespace

extern "C" {

hsa_status_t hsa_memory_copy(void* dst, const void* src, size_t size) {
  std::memmove(dst, src, size);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_async_copy(void* dst, hsa_agent_t dst_agent, const void* src, hsa_agent_t src_agent,
                                       size_t size, uint32_t num_dep_signals, const hsa_signal_t* dep_signals,
                                       hsa_signal_t completion_signal) {
  return submit_copy(std::max(dst_agent.handle, src_agent.handle), num_dep_signals, dep_signals, completion_signal,
                     [=](const Accessor& engine) {
                       engine.copy(reinterpret_cast<uintptr_t>(dst), reinterpret_cast<uintptr_t>(src), size);
                     });
}

hsa_status_t hsa_amd_memory_async_copy_rect(const hsa_pitched_ptr_t* dst, const hsa_dim3_t* dst_offset,
                                            const hsa_pitched_ptr_t* src, const hsa_dim3_t* src_offset,
                                            const hsa_dim3_t* range, hsa_agent_t copy_agent,
                                            hsa_amd_copy_direction_t /*dir*/, uint32_t num_dep_signals,
                                            const hsa_signal_t* dep_signals, hsa_signal_t completion_signal) {
  return submit_copy(copy_agent.handle, num_dep_signals, dep_signals, completion_signal,
                     [to = *dst, to_origin = *dst_offset, from = *src, from_origin = *src_offset,
                      extent = *range](const Accessor& engine) {
                       for (size_t z = 0; z < extent.z; ++z) {
                         for (size_t y = 0; y < extent.y; ++y) {
                           engine.copy(row_address(to, to_origin, y, z), row_address(from, from_origin, y, z),
                                       extent.x);
                         }
                       }
                     });
}

hsa_status_t hsa_amd_profiling_async_copy_enable(bool /*enable*/) { return HSA_STATUS_SUCCESS; }

hsa_status_t hsa_amd_profiling_get_async_copy_time(hsa_signal_t /*signal*/, hsa_amd_profiling_async_copy_time_t* time) {
  return answer(time, hsa_amd_profiling_async_copy_time_t{now_ns(), now_ns()});
}

// Newer headers declare the next two with types of their own, so they get their names from the assembler.
hsa_status_t copy_on_engine(void* dst, hsa_agent_t dst_agent, const void* src, hsa_agent_t src_agent, size_t size,
                            uint32_t count, const hsa_signal_t* dependencies,
                            hsa_signal_t completion) __asm__("hsa_amd_memory_async_copy_on_engine");
hsa_status_t copy_engine_status(hsa_agent_t dst_agent, hsa_agent_t src_agent,
                                uint32_t* idle_engines) __asm__("hsa_amd_memory_copy_engine_status");

hsa_status_t copy_on_engine(void* dst, hsa_agent_t dst_agent, const void* src, hsa_agent_t src_agent, size_t size,
                            uint32_t count, const hsa_signal_t* dependencies, hsa_signal_t completion) {
  return hsa_amd_memory_async_copy(dst, dst_agent, src, src_agent, size, count, dependencies, completion);
}

hsa_status_t copy_engine_status(hsa_agent_t /*dst_agent*/, hsa_agent_t /*src_agent*/, uint32_t* idle_engines) {
  return answer(idle_engines, 0b11U);
}

}  // extern "C"
