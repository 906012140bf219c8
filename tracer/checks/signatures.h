// What a kernel's name tells about its pointers.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "tracer/events/dictionary.h"

namespace hipsentry {

/// Kernels whose arguments are known to be built in one way.
enum class Family : uint8_t {
  kOther,
  kElementwise,  ///< PyTorch's. A large struct has unused dimensions, and then the output and the inputs.
  kLayerNorm,    ///< PyTorch's. Its small tensors often lie end to end.
  kGenerated,    ///< By torch.compile.
  kReduction,    ///< PyTorch's. Its struct has unused dimensions too, and ends with its pointers.
  kMatrix,       ///< A library's matrix product or attention, whose struct is cleared before it is filled.
};

Family family_by_name(std::string_view kernel);

/// Such a kernel is given nothing but the data of its tensors.
inline bool follows_every_pointer(Family family) {
  return family == Family::kElementwise || family == Family::kLayerNorm || family == Family::kGenerated;
}

class Signatures {
 public:
  explicit Signatures(const Dictionary& dictionary) : dictionary_(dictionary) {}

  Family family_of(KernelId kernel) {
    const auto index = static_cast<size_t>(kernel);
    return index < known_.size() && known_[index].family ? *known_[index].family : find_family(kernel);
  }

  void prefetch_for(KernelId kernel) const {
    prefetch((Address::of(known_.data()) + static_cast<size_t>(kernel) * sizeof(Known)).pointer());
  }

  // These are slow for a kernel's first question, since they read its parameter types from its name.
  /// False if its type is known, and names no pointer.
  bool may_have_pointer(KernelId kernel, uint32_t parameter) {
    if (parameter >= kMaskedParameters) return type_may_have_pointer(kernel, parameter);
    const auto index = static_cast<size_t>(kernel);
    const uint32_t mask =
        index < known_.size() && known_[index].pointers ? *known_[index].pointers : find_pointers(kernel);
    return (mask >> parameter & 1) != 0;
  }
  /// Whether the parameter is declared as a pointer to const.
  bool is_const(KernelId kernel, uint32_t parameter);
  /// False if it is a pointer of a type that no other parameter has, and so has no begin to go with.
  bool may_be_end(KernelId kernel, uint32_t parameter);

 private:
  static constexpr uint32_t kMaskedParameters = 32;

  /// What each launch asks.
  struct Known {
    std::optional<Family> family;
    std::optional<uint32_t> pointers;  ///< A bit for each parameter that may have one.
  };

  HIPSENTRY_RARE Family find_family(KernelId kernel);
  HIPSENTRY_RARE uint32_t find_pointers(KernelId kernel);
  HIPSENTRY_RARE bool type_may_have_pointer(KernelId kernel, uint32_t parameter);
  /// The kernel must be in the dictionary.
  Known& known_of(KernelId kernel);
  /// None if the name does not have them.
  const std::vector<std::string>& types_of(KernelId kernel);

  const Dictionary& dictionary_;
  std::vector<Known> known_;
  std::unordered_map<KernelId, std::vector<std::string>> types_;
};

}  // namespace hipsentry
