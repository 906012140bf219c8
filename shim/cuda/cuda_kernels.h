// Which kernel a CUDA launch means, and how its arguments are laid out.
#pragma once

#include "shim/cuda/cuda_driver.h"
#include "shim/record/dictionary_lookups.h"
#include "shim/record/kernel_arguments.h"
#include "shim/stacks/hashing.h"

namespace hipsentry {

/// Thread-safe. Call with no lock held.
class CudaKernels {
 public:
  CudaKernels(const CudaDriver& driver, DictionaryLookups& lookups) : driver_(driver), lookups_(lookups) {}

  /// By a CUfunction or a CUkernel.
  KnownKernel of(const void* handle);

  /// Call before a module or a context goes. The driver gives its kernels' handles to others.
  void forget_all();

 private:
  HIPSENTRY_RARE KnownKernel learn(const void* handle);

  PointerMap<KnownKernel> known_;  ///< Guarded by the CallLock.
  const CudaDriver& driver_;
  DictionaryLookups& lookups_;
  LayoutStore store_;
};

}  // namespace hipsentry
