#include "tests/simgpu/host_kernel.h"

#include <sys/mman.h>

#include <utility>

#include "tests/simgpu/failures.h"

namespace simgpu {
namespace {

/// Null except while a kernel's own code runs on this thread.
thread_local HostKernel* running = nullptr;

/// By the start of the mangled name.
std::map<std::string, BindKernel>& registered_kernels() {
  static auto& kernels = *new std::map<std::string, BindKernel>;
  return kernels;
}

void replace_page(uint64_t page, int protection) {
  if (mmap(reinterpret_cast<void*>(page), kPageSize, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
      MAP_FAILED)
    give_up("a kernel's page cannot be mapped");
}

Index3 index_within(uint64_t number, Index3 size) {
  return {static_cast<unsigned>(number % size.x), static_cast<unsigned>(number / size.x % size.y),
          static_cast<unsigned>(number / size.x / size.y)};
}

uint64_t volume(Index3 size) { return uint64_t{size.x} * size.y * size.z; }

void check_access(const void* address, uint64_t size, Access access) {
  // Other kernels may take their turns before this returns.
  HostKernel* kernel = std::exchange(running, nullptr);
  if (kernel != nullptr) kernel->before_access(reinterpret_cast<uint64_t>(address), size, access);
  running = kernel;
}

}  // namespace

bool register_kernel(const char* name, BindKernel bind) noexcept {
  return registered_kernels().emplace("_Z" + std::to_string(std::strlen(name)) + name, std::move(bind)).second;
}

KernelThread running_thread() { return running->thread(); }
void trap() { std::exchange(running, nullptr)->fail(std::make_exception_ptr(QueueError::kTrap)); }

std::unique_ptr<HostKernel> HostKernel::start(PageTable& memory, const std::string& mangled_name,
                                              const Dispatch& launch) {
  for (const auto& [prefix, bind] : registered_kernels()) {
    if (!mangled_name.starts_with(prefix)) continue;
    uint64_t offset = 0;
    return std::make_unique<HostKernel>(memory, launch, bind([&](void* value, size_t size, size_t alignment) {
                                          offset = round_up(offset, alignment);
                                          std::memcpy(value, memory.read(launch.arguments + offset, size).data(), size);
                                          offset += size;
                                        }));
  }
  return nullptr;
}

HostKernel::HostKernel(PageTable& memory, const Dispatch& launch, std::function<void()> run_thread)
    : memory_(memory), launch_(launch), run_thread_(std::move(run_thread)), stack_(64 << 10) {
  static thread_local HostKernel* starting = nullptr;
  starting = this;  // It takes its first turn before another is made.
  getcontext(&kernel_);
  kernel_.uc_stack = {stack_.data(), 0, stack_.size()};
  kernel_.uc_link = &engine_;
  makecontext(
      &kernel_, [] { starting->run_threads(); }, 0);
}

void HostKernel::run_threads() {
  const auto blocks_along = [&](size_t axis) {
    return static_cast<unsigned>(round_up(launch_.grid[axis], launch_.block[axis]) / launch_.block[axis]);
  };
  thread_.block_size = {launch_.block[0], launch_.block[1], launch_.block[2]};
  thread_.grid_size = {blocks_along(0), blocks_along(1), blocks_along(2)};
  const uint64_t per_block = volume(thread_.block_size);
  for (uint64_t number = 0; number < per_block * volume(thread_.grid_size); ++number) {
    thread_.thread = index_within(number % per_block, thread_.block_size);
    thread_.block = index_within(number / per_block, thread_.grid_size);
    running = this;
    run_thread_();
    running = nullptr;
  }
  ended_ = true;
}

bool HostKernel::run_a_while() {
  swapcontext(&engine_, &kernel_);
  end_turn();
  if (failure_) std::rethrow_exception(failure_);
  return ended_;
}

void HostKernel::before_access(uint64_t address, uint64_t size, Access access) {
  constexpr uint64_t kAccessesPerTurn = 20'000;
  if (address - reinterpret_cast<uint64_t>(stack_.data()) < stack_.size()) return;
  // A copy of a struct announces its write and then its read, and the turn must not end between those.
  const bool follows_write = std::exchange(latest_access_, access) == Access::kWrite && access == Access::kRead;
  if (++accesses_ >= kAccessesPerTurn && !follows_write) swapcontext(&kernel_, &engine_);
  std::exception_ptr fault;
  try {
    for (uint64_t at = address; at < address + size; at = round_up(at + 1, kPageSize)) admit(at, access);
  } catch (const PageFault&) {
    fault = std::current_exception();
  }
  if (fault) fail(std::move(fault));
}

void HostKernel::fail(std::exception_ptr failure) {
  failure_ = std::move(failure);
  setcontext(&engine_);
  give_up("a failed kernel cannot be stopped");
}

/// The kernel's code uses the GPU's addresses as they are. Where the CPU does not see the same memory, as with a small
/// BAR, the address is still reserved, and holds a copy of the page until the turn ends.
void HostKernel::admit(uint64_t address, Access access) {
  const uint64_t start = address / kPageSize * kPageSize;
  const auto known = pages_.find(start);
  if (known != pages_.end() && (access == Access::kRead || known->second.known_writable)) return;
  char* bytes = memory_.translate(address, 1, access).data() - (address - start);
  Page& page = pages_[start];
  page.known_writable = access == Access::kWrite;
  if (std::exchange(page.bytes, bytes) != nullptr) return;
  page.was_inaccessible = !cpu_can_read(reinterpret_cast<void*>(start));
  if (!page.was_inaccessible && !memory_.find(address)->second.gpu_only) return;
  page.before.assign(bytes, kPageSize);
  if (page.was_inaccessible) replace_page(start, PROT_READ | PROT_WRITE);
  page.before.copy(reinterpret_cast<char*>(start), kPageSize);
}

void HostKernel::end_turn() {
  for (const auto& [start, page] : pages_) {
    if (page.before.empty()) continue;
    const auto* copy = reinterpret_cast<const char*>(start);
    for (size_t i = 0; i < kPageSize; ++i) {
      if (copy[i] != page.before[i]) page.bytes[i] = copy[i];
    }
    if (page.was_inaccessible) replace_page(start, PROT_NONE);
  }
  pages_.clear();
  accesses_ = 0;
}

}  // namespace simgpu

// The functions that -fsanitize=thread makes the kernels call. That instrumentation announces every read and write,
// where AddressSanitizer's leaves out a write that follows a read.

#define SIMGPU_ACCESSES_OF(size)                                                                           \
  extern "C" void __tsan_read##size(void* address) { check_access(address, size, simgpu::Access::kRead); } \
  extern "C" void __tsan_write##size(void* address) { check_access(address, size, simgpu::Access::kWrite); }

using simgpu::check_access;
SIMGPU_ACCESSES_OF(1)
SIMGPU_ACCESSES_OF(2)
SIMGPU_ACCESSES_OF(4)
SIMGPU_ACCESSES_OF(8)
SIMGPU_ACCESSES_OF(16)
extern "C" void __tsan_read_range(void* address, size_t size) { check_access(address, size, simgpu::Access::kRead); }
extern "C" void __tsan_write_range(void* address, size_t size) { check_access(address, size, simgpu::Access::kWrite); }
extern "C" void __tsan_func_entry(void* /*caller*/) {}
extern "C" void __tsan_func_exit() {}
extern "C" void __tsan_init() {}
