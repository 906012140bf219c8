// Runs a test kernel on the CPU.
//
// tests/programs/kernels.hip is compiled a second time, for the host, with the compiler's instrumentation calling here
// before each access. So a kernel faults where it would on a GPU. Its threads run one after another, which rules out
// barriers and lane operations.
#pragma once

#include <ucontext.h>

#include <exception>
#include <functional>
#include <unordered_map>

#include "tests/simgpu/code_objects.h"
#include "tests/simgpu/hip/hip_runtime.h"

namespace simgpu {

/// Only the engine's thread uses these.
class HostKernel {
 public:
  /// Null for a kernel that is not one of the tests'. Such a kernel does nothing.
  static std::unique_ptr<HostKernel> start(PageTable& memory, const std::string& mangled_name, const Dispatch& launch);

  HostKernel(PageTable& memory, const Dispatch& launch, std::function<void()> run_thread);

  /// True once the kernel has ended. It runs in turns, so that one that spins holds nothing else up. Throws what the
  /// GPU would report.
  bool run_a_while();

  // For the kernel's own code to call.
  void before_access(uint64_t address, uint64_t size, Access access);
  [[noreturn]] void fail(std::exception_ptr failure);
  const KernelThread& thread() const { return thread_; }

 private:
  struct Page {
    char* bytes = nullptr;
    bool known_writable = false;
    bool was_inaccessible = false;
    std::string before;  ///< Its content, if the kernel is working on a copy.
  };

  void run_threads();
  void admit(uint64_t address, Access access);
  void end_turn();

  PageTable& memory_;
  Dispatch launch_;
  std::function<void()> run_thread_;
  KernelThread thread_{};

  std::vector<char> stack_;
  ucontext_t kernel_{};
  ucontext_t engine_{};
  bool ended_ = false;
  std::exception_ptr failure_;

  // Of this turn.
  uint64_t accesses_ = 0;
  Access latest_access_ = Access::kRead;
  std::unordered_map<uint64_t, Page> pages_;
};

}  // namespace simgpu
