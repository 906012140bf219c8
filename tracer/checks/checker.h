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

  /// Starts to bring what the event's check will read into the CPU's caches. It takes two steps, with other work
  /// between.
  template <void (BlockTable::*kStep)(Address) const>
  [[gnu::always_inline]] void prefetch(const Event& event) const {
    if (const auto* alloc = std::get_if<TensorAlloc>(&event)) (model_.blocks.*kStep)(alloc->address);
    if (const auto* free = std::get_if<TensorFree>(&event)) (model_.tensors.*kStep)(free->address);
    if (const auto* launch = std::get_if<Launch>(&event)) {
      for (const Argument& argument : launch->args) {
        (model_.blocks.*kStep)(argument.address);
        (model_.tensors.*kStep)(argument.address);
      }
    }
  }

  /// For a forked child, which keeps the parent's memory but not its findings or its other threads.
  void start_child();

  Model& model() { return model_; }
  const Model& model() const { return model_; }
  FindingLog& findings() { return findings_; }
  const FindingLog& findings() const { return findings_; }

 private:
  [[gnu::cold]] void label_findings(const Site& site, const Caller& caller);

  const Dictionary& dictionary_;
  Model model_;
  FindingLog findings_;
};

}  // namespace hipsentry
