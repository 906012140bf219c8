// The one checker. Live calls, saved traces and imported logs all pass through it, so they give the same findings.
#pragma once

#include "tracer/checks/checks.h"

namespace hipsentry {

/// Not thread-safe.
class Checker {
 public:
  explicit Checker(const Dictionary& dictionary, size_t history = kDefaultHistory)
      : dictionary_(dictionary), model_(history) {}

  /// Checks the event and applies it to the model. The result is valid until the next call.
  const std::vector<FindingLog::Raised>& check(const Site& site, const Caller& caller, const Event& event);
  template <HasFields E>
  const std::vector<FindingLog::Raised>& check(const Site& site, const Caller& caller, const E& event) {
    findings_.begin_event();
    model_.summary.last = site;
    if (kIsApiCall<E>) ++model_.summary.api_calls;
    if (!Frequent<E> || awaits_return(event)) call_ = {.site = site, .caller = caller};
    apply(Context{model_, dictionary_, findings_, site, caller, call_}, event);
    if (awaits_return(event)) keep_call();
    if (!findings_.raised().empty()) [[unlikely]]
      label_findings(site, caller);
    return findings_.raised();
  }
  const std::vector<FindingLog::Raised>& check(const Record& record) {
    return check(record.site, record.caller, record.event);
  }

  /// Of the words in by-value arguments, keeps those that point at known memory. A packed argument with any other
  /// word in it is no array of pointers after all.
  void sift(std::vector<Argument>& arguments);

  /// These start to bring what the event's check will read into the CPU's caches. The second reads what the first
  /// fetches, so do other work between them. The first is thread-safe.
  template <class E>
  [[gnu::always_inline]] void prefetch_shortcuts(const E& event) const {
    const auto prefetch = [](const auto& table, Address address) __attribute__((always_inline)) {
      table.prefetch_shortcut(address);
    };
    each_look_up(event, prefetch);
    // What is left of a larger tensor will start here.
    if constexpr (std::is_same_v<E, TensorAlloc>) prefetch(model_.tensors, event.address + event.size);
  }
  template <class E>
  [[gnu::always_inline]] void prefetch_blocks(const E& event) const {
    each_look_up(
        event,
        [](const auto& table, Address address) __attribute__((always_inline)) { table.prefetch_block(address); });
  }

  /// For a forked child, which keeps the parent's memory but not its findings or its other threads.
  void start_child();

  Model& model() { return model_; }
  const Model& model() const { return model_; }
  FindingLog& findings() { return findings_; }
  const FindingLog& findings() const { return findings_; }

 private:
  /// The visitor must be inlined: the compiler takes a function that only prefetches for one that does nothing.
  template <class E, class Visitor>
  [[gnu::always_inline]] void each_look_up(const E& event, [[maybe_unused]] Visitor visit) const {
    if constexpr (kIsAnyOf<E, TensorAlloc, TensorFree>) visit(model_.tensors, event.address);
    if constexpr (std::is_same_v<E, Launch>) {
      for (const Argument& argument : event.args) {
        visit(model_.blocks, argument.address);
        if (argument.in != Passing::kWord) visit(model_.tensors, argument.address);
      }
    }
  }

  /// Counts each call of the GPU's API once, and nothing that comes from another layer.
  template <class E>
  static constexpr bool kIsApiCall =
      !kIsAnyOf<E, Enter, Keep, RedzoneWritten, TensorAlloc, TensorFree, CallbackRun, DriverAlloc, DriverFree,
                DriverUnreserve, Fault, RuntimeLoaded, DeviceFound, Notice, Label, Hang, Exit, Return>;

  bool is_stray(const Argument& argument) { return argument.in && !model_.knows(argument.address); }
  [[gnu::noinline]] void drop_strays(std::vector<Argument>& arguments);
  void keep_call();
  [[gnu::cold]] void label_findings(const Site& site, const Caller& caller);

  const Dictionary& dictionary_;
  Model model_;
  FindingLog findings_;
  /// Of the event in hand. A frequent one that awaits no return has no use for it, and leaves it stale.
  OpenCall call_;
};

}  // namespace hipsentry
