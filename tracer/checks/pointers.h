// How far a word among a kernel's arguments can be taken for a pointer that the kernel follows.
#pragma once

#include <span>

#include "tracer/base/switches.h"
#include "tracer/checks/checks.h"

namespace hipsentry {

/// Two 32-bit numbers, or one beside padding, look like an address below this. NVIDIA's virtual memory is there.
constexpr Address kLowAddressesEnd{uint64_t{1} << 44};

/// The arguments of one launch or node. Its functions take one of them.
class KernelPointers {
 public:
  KernelPointers(const Context& context, KernelId kernel, std::span<const Argument> all)
      : model_(context.model),
        all_(all),
        family_(all.empty() || !is_on(Switch::kStructMembers) ? Family::kOther : context.signatures.family_of(kernel)) {
  }

  std::span<const Argument> all() const { return all_; }
  Family family() const { return family_; }

  /// `memory` is the block or the mapping that the argument points into, live or freed.
  Trust trust_in(const Argument& argument, const Block& memory) const {
    if (argument.in != Passing::kWord) return Trust::kCertain;
    return is_on(Switch::kStructMembers) && is_likely_member(argument, memory) ? Trust::kLikely : Trust::kGuess;
  }

  /// `owner` is the live tensor or block that the argument is in, if any. `base` is the one that it may have been
  /// worked out from.
  struct Doubted {
    Doubt doubt = Doubt::kNone;
    TensorTable::Owner base;
  };
  Doubted doubt_about(const Argument& argument, Range owner, bool among_tensors) const;

 private:
  bool is_likely_member(const Argument& word, const Block& memory) const;
  bool is_operand_of_elementwise(const Argument& word) const;
  TensorTable::Owner live_owner_of(Address address) const;

  Model& model_;
  std::span<const Argument> all_;
  Family family_;
};

/// What is left of a doubt, once the kernel's parameter types have been read.
Doubt refined(Doubt doubt, KernelId kernel, uint32_t argument, Signatures& signatures);

}  // namespace hipsentry
