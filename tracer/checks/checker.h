// The one checker. Live calls, saved traces and imported logs all pass through it, so they give the same findings.
#pragma once

#include "tracer/checks/finding_log.h"
#include "tracer/dictionary.h"
#include "tracer/model/model.h"

namespace hipsentry {

/// Not thread-safe.
class Checker {
 public:
  explicit Checker(const Dictionary& dictionary, size_t history = kDefaultHistory)
      : dictionary_(dictionary), model_(history) {}

  /// Checks the event and applies it to the model. The result is valid until the next call.
  const std::vector<FindingLog::Raised>& check(const Site& site, const Caller& caller, const Event& event);
  const std::vector<FindingLog::Raised>& check(const Record& record) {
    return check(record.site, record.caller, record.event);
  }

  /// Of the words in by-value arguments, keeps those that point at known memory. A packed argument with any other
  /// word in it is no array of pointers after all.
  void sift(std::vector<Argument>& arguments);

  /// These start to bring what the event's check will read into the CPU's caches. The second reads what the first
  /// fetches, so do other work between them. The first is thread-safe.
  [[gnu::always_inline]] void prefetch_shortcuts(const Event& event) const {
    each_look_up(
        event, [](const BlockTable& table, Address address, size_t /*lines*/)
                   __attribute__((always_inline)) { table.prefetch_shortcut(address); });
  }
  [[gnu::always_inline]] void prefetch_blocks(const Event& event) const {
    each_look_up(
        event, [](const BlockTable& table, Address address, size_t lines)
                   __attribute__((always_inline)) { table.prefetch_block(address, lines); });
  }

  /// For a forked child, which keeps the parent's memory but not its findings or its other threads.
  void start_child();

  Model& model() { return model_; }
  const Model& model() const { return model_; }
  FindingLog& findings() { return findings_; }
  const FindingLog& findings() const { return findings_; }

 private:
  /// The visitor is also told how many cache lines of the block matter. It must be inlined: the compiler takes a
  /// function that only prefetches for one that does nothing.
  template <class Visitor>
  [[gnu::always_inline]] void each_look_up(const Event& event, Visitor visit) const {
    if (const auto* alloc = std::get_if<TensorAlloc>(&event)) {
      visit(model_.blocks, alloc->address, 1);
      visit(model_.tensors, alloc->address, 3);
    } else if (const auto* free = std::get_if<TensorFree>(&event)) {
      visit(model_.tensors, free->address, 3);
    } else if (const auto* launch = std::get_if<Launch>(&event)) {
      for (const Argument& argument : launch->args) {
        visit(model_.blocks, argument.address, 2);
        visit(model_.tensors, argument.address, 2);
      }
    }
  }

  [[gnu::cold]] void label_findings(const Site& site, const Caller& caller);

  const Dictionary& dictionary_;
  Model model_;
  FindingLog findings_;
};

}  // namespace hipsentry
