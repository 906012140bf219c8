// AQL queues: one thread each, which takes packets in order.
#include <hsa/hsa_ext_amd.h>

#include <atomic>
#include <vector>

#include "control.h"
#include "kernels.h"
#include "machine.h"
#include "signals.h"

using namespace softgpu;

namespace {

using Packet = hsa_kernel_dispatch_packet_t;

class Queue {
 public:
  Queue(uint64_t agent, uint32_t size) : agent_(agent), ring_(size) {
    for (Packet& packet : ring_) packet.header = HSA_PACKET_TYPE_INVALID;
    shared_.queue.base_address = ring_.data();
    shared_.queue.size = size;
    shared_.owner = this;
    hsa_signal_create(0, 0, nullptr, &shared_.queue.doorbell_signal);
    worker_ = std::thread([this] { serve(); });
  }
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue() {
    stopping_ = true;
    worker_.join();
  }

  static Queue& of(const hsa_queue_t* queue) { return *reinterpret_cast<const Shared*>(queue)->owner; }
  hsa_queue_t* handle() { return &shared_.queue; }

  std::atomic<uint64_t> write_index = 0;
  std::atomic<uint64_t> read_index = 0;

 private:
  struct Shared {
    hsa_queue_t queue;
    Queue* owner;
  };

  static int type_of(const Packet& packet) { return __atomic_load_n(&packet.header, __ATOMIC_ACQUIRE) & 0xff; }

  void serve() {
    for (;;) {
      Packet& packet = ring_[read_index % ring_.size()];
      wait_until(
          [&] { return stopping_ || (read_index != write_index && type_of(packet) != HSA_PACKET_TYPE_INVALID); });
      if (stopping_) return;
      wait_while_held();
      execute(packet);
      const hsa_signal_t completion = packet.completion_signal;
      packet.header = HSA_PACKET_TYPE_INVALID;
      ++read_index;
      complete(completion);
    }
  }

  void execute(const Packet& packet) const {
    const int type = type_of(packet);
    if (type == HSA_PACKET_TYPE_KERNEL_DISPATCH) {
      run_kernel(agent_, *reinterpret_cast<const Kernel*>(packet.kernel_object), packet.kernarg_address);
    } else if (type == HSA_PACKET_TYPE_BARRIER_AND) {
      for (const hsa_signal_t signal : reinterpret_cast<const hsa_barrier_and_packet_t&>(packet).dep_signal) {
        await(signal);
      }
    } else if (type == HSA_PACKET_TYPE_VENDOR_SPECIFIC) {
      const auto& barrier = reinterpret_cast<const hsa_amd_barrier_value_packet_t&>(packet);
      wait_until([&] {
        return barrier.signal.handle == 0 ||
               satisfies(hsa_signal_load_relaxed(barrier.signal) & barrier.mask,
                         static_cast<hsa_signal_condition_t>(barrier.cond), barrier.value);
      });
    }
  }

  uint64_t agent_;
  std::vector<Packet> ring_;
  Shared shared_{};
  std::atomic<bool> stopping_ = false;
  std::thread worker_;
};

}  // namespace

extern "C" {

hsa_status_t hsa_queue_create(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t /*type*/,
                              void (* /*callback*/)(hsa_status_t, hsa_queue_t*, void*), void* /*data*/,
                              uint32_t /*private_segment_size*/, uint32_t /*group_segment_size*/, hsa_queue_t** queue) {
  *queue = (new Queue(agent.handle, size))->handle();
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_queue_destroy(hsa_queue_t* queue) {
  delete &Queue::of(queue);
  return HSA_STATUS_SUCCESS;
}

uint64_t hsa_queue_add_write_index_screlease(const hsa_queue_t* queue, uint64_t value) {
  return Queue::of(queue).write_index.fetch_add(value);
}
uint64_t hsa_queue_load_write_index_relaxed(const hsa_queue_t* queue) { return Queue::of(queue).write_index; }
uint64_t hsa_queue_load_read_index_relaxed(const hsa_queue_t* queue) { return Queue::of(queue).read_index; }
uint64_t hsa_queue_load_read_index_scacquire(const hsa_queue_t* queue) { return Queue::of(queue).read_index; }

hsa_status_t hsa_amd_queue_set_priority(hsa_queue_t* /*queue*/, hsa_amd_queue_priority_t /*priority*/) {
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_queue_cu_set_mask(const hsa_queue_t* /*queue*/, uint32_t /*count*/, const uint32_t* /*mask*/) {
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_profiling_set_profiler_enabled(hsa_queue_t* /*queue*/, int /*enable*/) {
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_profiling_get_dispatch_time(hsa_agent_t /*agent*/, hsa_signal_t /*signal*/,
                                                 hsa_amd_profiling_dispatch_time_t* time) {
  return answer(time, hsa_amd_profiling_dispatch_time_t{now_ns(), now_ns()});
}

}  // extern "C"
