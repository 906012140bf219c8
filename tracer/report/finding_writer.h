// Writes one finding's text. There is a `write` for each kind of problem.
#pragma once

#include "tracer/checks/finding.h"
#include "tracer/report/phrases.h"

namespace hipsentry {

class FindingWriter {
 public:
  FindingWriter(Finding& finding, const Dictionary& dictionary) : finding_(finding), dictionary_(dictionary) {}

  // wording.cpp
  void write(const UseOfFreed& problem);
  void write(const ReplayOfDead& problem);
  void write(const Overrun& problem);
  void write(const NullAccess& problem);
  void write(const NoPeerAccess& problem);
  void write(const UseOfUnmapped& problem);
  void write(const NoAccess& problem);
  void write(const RedzoneChanged& problem);
  void write(const UninitialisedRead& problem);
  void write(const HostUseOfFreed& problem);
  void write(const UseOfDestroyed& problem);
  void write(const ZeroSizeRequest& problem);
  void write(const FreeOfNull& problem);
  void write(const FreeInsideBlock& problem);
  void write(const FreeOfUnknown& problem);
  void write(const FreeOfFreed& problem);
  void write(const Leak& problem);
  void write(const VmmMisuse& problem);
  void write(const FailedCall& problem);
  void write(const BrokenCapture& problem);
  void write(const BlockedCall& problem);
  void write(const MixedRuntimes& problem);
  void write(const Trouble& problem);

  // race_wording.cpp
  void write(const ReleaseInUse& problem);
  void write(const UseBeforeAllocation& problem);
  void write(const Race& problem);

  // memory_wording.cpp
  void write(const OutOfMemory& problem);
  void write(const FullAllocator& problem);
  void write(const DeferredRelease& problem);

  // fault_wording.cpp
  void write(const StickyError& problem);
  void write(const GpuFault& problem);

 private:
  // These are about the finding's own address and block, which it must have.
  std::string address() const;
  std::string block() const { return block_text(finding_.block->size, *finding_.memory); }
  /// "a 3 MiB block at 0x1000".
  std::string block_at() const;
  std::string place() const { return place_text(*finding_.address, *finding_.block, *finding_.memory); }
  std::string freed(int64_t age) const { return freed_text(*finding_.memory, age); }

  std::string_view api() const { return finding_.site.api.text(); }
  std::string work(const Use& use) const { return work_text(dictionary_, use.site, use.kernel); }
  std::string work_on_stream(const Use& use) const { return work(use) + " on " + stream_text(use.stream); }

  /// Starts the message with "argument 1 of scale(float*) is 0x1000", and names the graph node if there is one.
  void begin_with(const Pointer& pointer);
  void relate_owners(const std::vector<EarlierOwner>& owners);
  void relate_work(const char* role, const std::vector<Use>& uses);
  void relate_missing_wait(StreamId first, StreamId second);
  void relate_new_owner(const Block& tensor);
  void relate_uncertainty(Uncertainty uncertainty);
  std::string work_on_stream(const RacingAccess& side) const;
  void relate_holders(const Holders& holders);
  void relate_account(const MemoryAccount& account);
  std::string misuse_message(const VmmMisuse& misuse) const;

  /// "argument 1 of scale(float*)".
  std::string argument_text(const SuspectArgument& argument) const;
  /// "8 MiB before the start of a 64 MiB block", for the finding's address.
  std::string distance_text(const NamedMemory& memory) const;
  /// Says which work was running and how sure that is, or else lists all that is in flight.
  void relate_culprit(const Culprit& culprit, const std::vector<Use>& in_flight);
  void describe_guess(const Culprit& culprit);

  /// What a fault's page was, and the evidence for the blame.
  std::pair<std::string, std::string> explain(const GpuFault& fault) const;

  Finding& finding_;
  const Dictionary& dictionary_;
};

}  // namespace hipsentry
