#include "shim/record/dictionary_lookups.h"

#include "shim/interpose/fork_shield.h"
#include "tracer/base/text.h"
#include "tracer/checks/private_pools.h"
#include "tracer/checks/signatures.h"

namespace hipsentry {

KnownKernel DictionaryLookups::kernel(const std::string& name) {
  constexpr size_t kLongestStoredName = 8 << 10;
  const CallLock lock;
  KernelId& id = kernels_[std::hash<std::string>{}(name)];
  if (id == KernelId{}) id = dictionary_.kernels.add({.name = abbreviate(name, kLongestStoredName)});
  return {.id = id, .needs_members = family_by_name(dictionary_.kernels[id].name) != Family::kMatrix};
}

KernelId DictionaryLookups::find_kernel(size_t name) const {
  const CallLock lock;
  const auto found = kernels_.find(name);
  return found != kernels_.end() ? found->second : KernelId{};
}

bool DictionaryLookups::is_in_graph_trees(StackId stack) {
  const CallLock lock;
  const auto known = graph_tree_stacks_.find(stack);
  return known != graph_tree_stacks_.end() ? known->second
                                           : graph_tree_stacks_[stack] = passes_through_graph_trees(dictionary_, stack);
}

}  // namespace hipsentry
