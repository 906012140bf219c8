#include "shim/hooks/calls.h"

namespace hipsentry {

void HipCall::begin(Hook& hook) {
  loaded_ = &runtime_on_route(&Shim::hip_with);
  memory_ = &loaded_->memory;
  Call::begin(hook, loaded_->runtime, loaded_->index, memory_->observer());
  if (shim().has_new_libraries()) shim().record_new_runtimes(log());
}

void CudaCall::begin(Hook& hook) {
  loaded_ = &runtime_on_route(&Shim::cuda_with);
  memory_ = &loaded_->memory;
  Call::begin(hook, loaded_->driver, 0, memory_->observer());
}

}  // namespace hipsentry
