// What the hooks ask of the trace's dictionary. Each answer is worked out once.
#pragma once

#include <tsl/robin_map.h>

#include <string>
#include <unordered_map>

#include "shim/record/kernel_arguments.h"
#include "tracer/events/dictionary.h"

namespace hipsentry {

/// Thread-safe, since it takes the CallLock.
class DictionaryLookups {
 public:
  explicit DictionaryLookups(Dictionary& dictionary) : dictionary_(dictionary) {}

  /// Adds the kernel if it is new. The result has no layout yet.
  KnownKernel kernel(const std::string& name);
  /// By the hash of its name. None unless `kernel` has been given it.
  KernelId find_kernel(size_t name) const;
  /// Whether the stack passes through torch.compile's code for graphs.
  bool is_in_graph_trees(StackId stack);

 private:
  Dictionary& dictionary_;
  std::unordered_map<size_t, KernelId> kernels_;  ///< By the hash of the name.
  tsl::robin_map<StackId, bool> graph_tree_stacks_;
};

}  // namespace hipsentry
