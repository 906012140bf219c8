#include "tracer/checks/private_pools.h"

namespace hipsentry {

void mark_private_pool(Model& model, Range tensor) {
  for (BlockTable* segments : {&model.blocks, &model.mappings})
    segments->each_live_in(tensor, [](Block& segment) { segment.graph_pool = true; });
}

// The allocator switches pools through virtual calls, which cannot be hooked. So the stack has to tell.
bool passes_through_graph_trees(const Dictionary& dictionary, StackId stack) {
  const std::vector<FrameId>& frames = dictionary.stacks[stack].frames;
  return std::any_of(frames.begin(), frames.end(), [&](FrameId id) {
    const Frame& frame = dictionary.frames[id];
    return frame.python && !frame.sources.empty() && frame.sources.front().file.ends_with("/cudagraph_trees.py");
  });
}

bool is_in_private_pool(const Context& context, Block& segment, const Site& tensor) {
  return segment.graph_pool = segment.graph_pool || passes_through_graph_trees(context.dictionary, tensor.stack);
}

}  // namespace hipsentry
