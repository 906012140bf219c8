// Checks the memory that one fill, copy, kernel or graph node names.
#pragma once

#include "tracer/checks/pointers.h"

namespace hipsentry {

class WorkCheck {
 public:
  /// For work that the call itself submits.
  WorkCheck(const Context& context, Stream& stream, KernelId kernel, std::span<const Argument> arguments = {})
      : context_(context),
        model_(context.model),
        stream_(stream),
        kernel_(kernel),
        pointers_(context, kernel, arguments) {}
  /// For a node that a launch replays. What it does with live memory is added to `touches`, and not checked for races.
  WorkCheck(const Context& context, Stream& stream, const Node& node, std::vector<Touch>& touches)
      : context_(context),
        model_(context.model),
        stream_(stream),
        kernel_(node.work.kernel),
        pointers_(context, kernel_, node.work.args),
        node_(&node),
        touches_(&touches) {}

  void check(const std::optional<Operand>& dst, const std::optional<Operand>& src);
  void check_arguments();

  /// Whether an operand was ordinary host memory, or host memory of any kind.
  bool saw_pageable = false;
  bool saw_host = false;

 private:
  // accesses.cpp: blocks and mappings
  void check(const Operand& operand, bool write);
  void check_pointer();
  HIPSENTRY_RARE void check_pointer_outside_blocks();
  HIPSENTRY_RARE void check_mappings(const Reservation& reservation);
  HIPSENTRY_RARE void check_device(const Block& block);
  bool allows(const Block& mapping, uint64_t devices) const;
  HIPSENTRY_RARE bool is_end_of_block() const;
  bool ends_live_memory() const;
  bool has_argument_in(Range range) const;
  void use(Block& block, const TensorTable::Owner& tensor);
  HIPSENTRY_RARE void add_touch(const Block& block, const TensorTable::Owner& tensor);
  void describe(Access& access, const Block& block, const TensorTable::Owner& tensor) const;
  void describe_new_memory(Access& access, const Block& block, const TensorTable::Owner& tensor) const;
  HIPSENTRY_RARE void note_only(Block& block, Trust trust) const;
  HIPSENTRY_RARE void note_stray() const;
  HIPSENTRY_RARE void report_uninitialised(const Block& block, const TensorTable::Owner& tensor, Doubt doubt) const;
  HIPSENTRY_RARE void report_freed(FreedBlock& freed, Trust trust);
  HIPSENTRY_RARE void report_overrun(const Block& block, const Block* segment = nullptr) const;
  HIPSENTRY_RARE void report_null() const;
  void report_hole(const Reservation& reservation, Address hole) const;
  void report_no_access(const Block& mapping) const;

  // tensor_accesses.cpp: the tensors inside them
  /// Returns the live tensor that the work means, if any.
  TensorTable::Owner check_tensor(Block& segment);
  HIPSENTRY_RARE TensorTable::Owner check_tensor_of_node(Block* segment);
  HIPSENTRY_RARE void check_tensors_end(Block& segment);
  HIPSENTRY_RARE void report_freed_tensor(Block& segment);
  std::optional<Uncertainty> judge_pointer_into(const FreedBlock& tensor) const;
  bool may_live_on(const NamedTensor& tensor, const TensorTable::Owner& now, Block* segment) const;
  bool is_new_input(const NamedTensor& tensor, const TensorTable::Owner& now) const;
  bool may_be_new_input(const NamedTensor& tensor, const Block& new_owner) const;
  void report_dead_tensor(const NamedTensor& tensor, const Block* segment);
  bool is_whole(const Block& segment, Range tensor) const;

  Finding* raise(Kind kind, Uncertainty uncertainty = {}) const;
  Pointer pointer() const;

  const Context& context_;
  Model& model_;
  Stream& stream_;
  KernelId kernel_;
  KernelPointers pointers_;
  const Node* node_ = nullptr;
  std::vector<Touch>* touches_ = nullptr;

  // What is being checked: an operand or an argument.
  const Operand* operand_ = nullptr;
  const Argument* argument_ = nullptr;
  Address address_;
  Trust trust_ = Trust::kCertain;
  bool write_ = false;
};

}  // namespace hipsentry
