// The segments whose tensors may be used after their allocator has taken them back.
//
// A graph replays over the tensors that were made during its capture, and its allocator keeps their memory for it.
// torch.compile's graph trees also fill their pool outside any capture, and make its memory into tensors again without
// telling the allocator.
#pragma once

#include "tracer/checks/checks.h"

namespace hipsentry {

/// For a tensor that is made during a capture.
HIPSENTRY_RARE void mark_private_pool(Model& model, Range tensor);

/// Call before reporting a tensor of the segment. `tensor` is the call that made it.
HIPSENTRY_RARE bool is_in_private_pool(const Context& context, Block& segment, const Site& tensor);

/// Whether the stack is in torch.compile's code for graphs, whose tensors go in a private pool even outside a capture.
bool passes_through_graph_trees(const Dictionary& dictionary, StackId stack);

}  // namespace hipsentry
