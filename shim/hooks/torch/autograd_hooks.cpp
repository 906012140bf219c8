// PyTorch's backward pass: where each node is made, and which one a thread is running. These record no events.
#include "shim/hooks/calls.h"

namespace hipsentry {

// torch::autograd::impl::set_gradient_edge(const Tensor&, Edge). An edge begins with its node's address.
HOOK(PlainCall, _ZN5torch8autograd4impl17set_gradient_edgeERKN2at6TensorENS0_4EdgeE, const void* /*tensor*/,
     const void* const* edge) {
  if (*edge != nullptr) if_recording([&](Shim& shim) { shim.recorder.stacks().note_node(*edge); });
  return call.forward();
}

// torch::autograd::Engine::evaluate_function(shared_ptr<GraphTask>&, Node*, InputBuffer&, const
// shared_ptr<ReadyQueue>&)
HOOK(
    PlainCall,
    _ZN5torch8autograd6Engine17evaluate_functionERSt10shared_ptrINS0_9GraphTaskEEPNS0_4NodeERNS0_11InputBufferERKS2_INS0_10ReadyQueueEE,
    void* /*engine*/, void* /*task*/, const void* node, void* /*inputs*/, const void* /*queue*/) {
  if (Shim* shim = Shim::existing()) shim->recorder.stacks().prefetch_for_node(node);
  const RunningNode running(node);
  return call.forward();
}

}  // namespace hipsentry
