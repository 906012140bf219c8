// The thread that is the GPUs: it runs every queue, and reports what goes wrong as the driver would.
#include <hsa/amd_hsa_queue.h>
#include <hsa/amd_hsa_signal.h>
#include <pthread.h>
#include <sys/prctl.h>

#include <csignal>
#include <thread>

#include "tests/simgpu/driver.h"
#include "tests/simgpu/failures.h"

namespace simgpu {
namespace {

/// ROCr 5.2 does not ask the driver for a queue's errors. Its own trap handler puts them in one of the queue's signals.
void report_as_trap_handler(Driver& driver, const Queue& queue, QueueError error) {
  const auto& hsa_queue =
      *reinterpret_cast<const amd_queue_t*>(queue.setup.read_pointer_address - offsetof(amd_queue_t, read_dispatch_id));
  auto& signal = *reinterpret_cast<amd_signal_t*>(hsa_queue.queue_inactive_signal.handle);
  signal.value = int64_t{1} << (error == QueueError::kApertureViolation ? 29 : error == QueueError::kTrap ? 31 : 30);
  driver.events.set(signal.event_id);
}

void report(Driver& driver, Queue& queue, QueueError error) {
  /// The start of the area where the queue's waves are saved.
  struct SaveAreaHeader {
    std::array<uint32_t, 6> places;
    int64_t* error_bits;
    uint32_t error_event;
  };
  queue.running = false;
  const auto& header = *reinterpret_cast<const SaveAreaHeader*>(queue.setup.ctx_save_restore_address);
  if (header.error_bits == nullptr) return report_as_trap_handler(driver, queue, error);
  std::atomic_ref(*header.error_bits) |= int64_t{1} << (static_cast<int>(error) - 1);
  driver.events.set(header.error_event);
}

void report(Driver& driver, Queue& queue, const PageFault& fault) {
  // An address beyond 48 bits does not reach the page tables.
  if (fault.address >> 48 != 0 && queue.setup.queue_type == KFD_IOC_QUEUE_TYPE_COMPUTE_AQL)
    return report(driver, queue, QueueError::kApertureViolation);
  kfd_event_data news{};
  kfd_hsa_memory_exception_data& exception = news.memory_exception_data;
  exception.gpu_id = id_of_gpu(queue.gpu);
  exception.va = fault.address / kPageSize * kPageSize;
  exception.failure.NotPresent = fault.present ? 0 : 1;
  exception.failure.ReadOnly = fault.access == Access::kWrite ? 1 : 0;  // The driver sets this for any write.
  driver.gpus[queue.gpu].halted = true;
  driver.events.broadcast(KFD_IOC_EVENT_MEMORY, news);
}

void report(Driver& driver, Queue& queue, GpuFailure failure) {
  kfd_event_data news{};
  driver.gpus[queue.gpu].halted = true;
  if (failure == GpuFailure::kEccError) {
    news.memory_exception_data.gpu_id = id_of_gpu(queue.gpu);
    news.memory_exception_data.ErrorType = KFD_MEM_ERR_SRAM_ECC;
    return driver.events.broadcast(KFD_IOC_EVENT_MEMORY, news);
  }
  news.hw_exception_data.gpu_id = id_of_gpu(queue.gpu);
  news.hw_exception_data.reset_cause =
      failure == GpuFailure::kResetAfterEccError ? KFD_HW_EXCEPTION_ECC : KFD_HW_EXCEPTION_GPU_HANG;
  news.hw_exception_data.memory_lost = 1;  // ROCr ignores a reset that has kept the memory.
  driver.events.broadcast(KFD_IOC_EVENT_HW_EXCEPTION, news);
}

/// Gives the queue its turn. False if it did nothing.
bool advance(Driver& driver, Queue& queue) {
  constexpr int kPacketsPerTurn = 32;
  Gpu& gpu = driver.gpus[queue.gpu];
  int packets = 0;
  try {
    while (packets < kPacketsPerTurn && queue.running && !gpu.halted && queue.step(driver, gpu.memory)) ++packets;
  } catch (const PageFault& fault) {
    report(driver, queue, fault);
  } catch (const QueueError& error) {
    report(driver, queue, error);
  } catch (const GpuFailure& failure) {
    report(driver, queue, failure);
  }
  return packets > 0;
}

/// Ringing a doorbell is a plain store to memory, which nothing announces. So this polls, less often while idle.
[[noreturn]] void run_queues(Driver& driver) {
  constexpr std::chrono::microseconds kShortestPause(16);
  constexpr std::chrono::microseconds kLongestPause(2000);
  prctl(PR_SET_NAME, "simgpu");
  prctl(PR_SET_TIMERSLACK, 1000);
  std::unique_lock lock(driver.mutex);
  for (auto pause = kShortestPause;; driver.engine_wanted.wait_for(lock, pause)) {
    pause = std::min(pause + pause / 4, kLongestPause);
    for (const auto& [id, queue] : driver.queues) {
      if (advance(driver, *queue)) pause = kShortestPause;
    }
  }
}

}  // namespace

void Driver::wake_engine() {
  if (engine_started) return engine_wanted.notify_one();
  if (queues.empty()) return;
  engine_started = true;
  // Hardware takes none of the program's signals.
  sigset_t every_signal;
  sigset_t callers_signals;
  sigfillset(&every_signal);
  pthread_sigmask(SIG_SETMASK, &every_signal, &callers_signals);
  std::thread(run_queues, std::ref(*this)).detach();
  pthread_sigmask(SIG_SETMASK, &callers_signals, nullptr);
}

}  // namespace simgpu
