// The one checker. Live calls, saved traces and imported logs all pass through it, so they give the same findings.
#pragma once

#include "tracer/base/switches.h"
#include "tracer/checks/checks.h"

namespace hipsentry {

/// Not thread-safe.
class Checker {
 public:
  Checker(const Dictionary& dictionary, Wording wording, size_t history = kDefaultHistory)
      : model_(history), findings_(dictionary, wording), dictionary_(dictionary), signatures_(dictionary) {}

  /// Checks the event and applies it to the model. The result is valid until the next call.
  const std::vector<FindingLog::Raised>& check(const Site& site, const Caller& caller, const Event& event);
  template <HasFields E>
  const std::vector<FindingLog::Raised>& check(const Site& site, const Caller& caller, const E& event) {
    findings_.begin_event();
    model_.summary.last = site;
    if (kIsApiCall<E>) ++model_.summary.api_calls;
    if (kIsApiCall<E> && !Frequent<E>) model_.summary.note_function(site.api);
    if (!Frequent<E> || awaits_return(event)) call_ = {.site = site, .caller = caller};
    apply(Context{model_, findings_, site, caller, call_, dictionary_, signatures_}, event);
    if (awaits_return(event)) keep_call();
    if (model_.memory.is_sample_due(site.seq)) model_.memory.take_sample(model_);
    if (!findings_.raised().empty()) label_findings(site, caller);
    return findings_.raised();
  }
  const std::vector<FindingLog::Raised>& check(const Record& record) {
    return check(record.site, record.caller, record.event);
  }

  /// Of the words in by-value arguments, keeps those that point at known memory. A packed argument with any other
  /// word in it is no array of pointers after all. A pointer to host memory, where a freed block was, is only a word.
  using HostMemoryTest = bool (*)(Address address);
  void drop_unknown_words(KernelId kernel, std::vector<Argument>& arguments, HostMemoryTest is_host_memory = nullptr);

  /// These start to bring what the event's check will look up into the CPU's caches. Call them in this order, with
  /// other work between. The first needs no lock.
  template <class E>
  void prefetch_indexes(const E& event) const {
    prefetch_blocks(event, LookUpStep::kIndex);
    prefetch_tensors(event, LookUpStep::kIndex);
  }
  template <class E>
  void prefetch_blocks(const E& event, [[maybe_unused]] LookUpStep step = LookUpStep::kEntry) const {
    if constexpr (std::is_same_v<E, Launch>) {
      for (const Argument& argument : event.args) model_.blocks.prefetch_for(argument.address, step);
    }
  }
  template <class E>
  void prefetch_tensors(const E& event, [[maybe_unused]] LookUpStep step = LookUpStep::kEntry) const {
    if constexpr (kIsAnyOf<E, TensorAlloc, TensorFree>) model_.tensors.prefetch_for(event.address, step);
    // What is left of a larger freed tensor will start at this one's end, and a smaller one's neighbour may.
    if constexpr (std::is_same_v<E, TensorAlloc>) model_.tensors.prefetch_for(event.address + event.size, step);
    if constexpr (std::is_same_v<E, Launch>) {
      // `summary.tensors` needs the call lock, which is held only at kEntry.
      if (step == LookUpStep::kEntry && model_.summary.tensors == 0) return;
      if (step == LookUpStep::kEntry && is_on(Switch::kStructMembers)) signatures_.prefetch_for(event.kernel);
      for (const Argument& argument : event.args) {
        if (is_on(Switch::kStructMembers) || argument.in != Passing::kWord)
          model_.tensors.prefetch_for(argument.address, step);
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
  /// Counts each call of the GPU's API once, and nothing that comes from another layer.
  template <class E>
  static constexpr bool kIsApiCall =
      !kIsAnyOf<E, Enter, HolderChange, RedzoneWritten, TensorAlloc, TensorFree, CallbackRun, DriverAlloc, DriverFree,
                DriverUnreserve, Fault, RuntimeLoaded, DeviceFound, Notice, Label, Hang, Exit, Return, StreamProgress,
                StreamSeen, HandleReuse, StaleHandle, Mode, Signal, Facts, AllocatorFull, Trouble, Traceback>;

  HIPSENTRY_RARE void rewrite_without_unknown_words(std::vector<Argument>& arguments, HostMemoryTest is_host_memory);
  bool is_in_block_given_up(const Argument& argument);
  HIPSENTRY_RARE void keep_call();
  HIPSENTRY_RARE void label_findings(const Site& site, const Caller& caller);

  Model model_;
  FindingLog findings_;
  /// Where a check says what to do when the call returns. It is not reset for a frequent event that awaits no return.
  OpenCall call_;
  const Dictionary& dictionary_;
  Signatures signatures_;
};

}  // namespace hipsentry
