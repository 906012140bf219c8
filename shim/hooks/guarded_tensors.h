// The live tensors that the shim has allocated in PyTorch's place.
#pragma once

#include "shim/interpose/fork_shield.h"
#include "shim/memory/runtime_policies.h"
#include "shim/stacks/hashing.h"

namespace hipsentry {

struct GuardedTensor {
  ManagedBlock block;
  RuntimePolicies* policies = nullptr;
  uint32_t runtime = 0;
  uint64_t made = 0;
};

/// Where the tensors of one call site have come from so far.
struct TensorSource {
  RuntimePolicies* policies = nullptr;
  uint32_t runtime = 0;
  uint32_t usual_in_a_row = 0;  ///< How many of the latest came from PyTorch's usual pool.
};

/// Thread-safe.
class GuardedTensors {
 public:
  void add(const GuardedTensor& tensor) {
    const Lock lock(mutex_);
    tensors_[tensor.block.range.address.pointer()] = tensor;
  }

  std::optional<GuardedTensor> take(const void* data) {
    const Lock lock(mutex_);
    const auto found = tensors_.find(data);
    if (found == tensors_.end()) return std::nullopt;
    const GuardedTensor tensor = found->second;
    tensors_.erase(found);
    return tensor;
  }

  /// Those that have a red zone.
  std::vector<ManagedBlock> painted() {
    std::vector<ManagedBlock> blocks;
    const Lock lock(mutex_);
    for (const auto& [data, tensor] : tensors_) {
      if (tensor.block.redzone > 0) blocks.push_back(tensor.block);
    }
    return blocks;
  }

  TensorSource source_at(StackId site) {
    const Lock lock(mutex_);
    return sources_[site];
  }

  void note_source(StackId site, const TensorSource& source) {
    const Lock lock(mutex_);
    sources_[site] = source;
  }

  /// The first of the blocks that PyTorch has been asked for on the stream, which `probe` becomes if there is none yet.
  Address first_probe(StreamId stream, Address probe) {
    const Lock lock(mutex_);
    return first_probes_.try_emplace(stream, probe).first->second;
  }

 private:
  std::mutex mutex_;
  PointerMap<GuardedTensor> tensors_;
  tsl::robin_map<StackId, TensorSource> sources_;
  std::map<StreamId, Address> first_probes_;
};

}  // namespace hipsentry
