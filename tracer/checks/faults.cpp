// What the page of a GPU fault was, and whose bug that makes it.
#include "tracer/checks/facts.h"
#include "tracer/checks/fault_arguments.h"

namespace hipsentry {
namespace {

using Explanation = GpuFault::Explanation;

constexpr uint64_t kWideMargin = 2 << 20;

/// Each of its questions returns whether it has explained the fault.
class Attribution {
 public:
  Attribution(const Context& context, const Fault& fault, const std::vector<Suspect>& suspects, Finding& finding,
              GpuFault& problem)
      : context_(context),
        model_(context.model),
        fault_(fault),
        finding_(finding),
        problem_(problem),
        page_{fault.address.page(), kPageSize},
        arguments_(context.model, fault, suspects) {}

  /// Tries the explanations from the most certain to the least.
  void explain() {
    const FreedBlock* freed = first_freed();
    // Freed memory that no unfinished work names explains less than a running kernel's argument that ends here.
    const bool explained = null_page() || live_block() || live_mapping() ||
                           (freed != nullptr && unfinished_use(freed->block) != nullptr && freed_block(*freed)) ||
                           pageable_side() || wrapped_argument() || near_argument() || overrun(true) ||
                           (freed != nullptr && freed_block(*freed)) || hole() || live_driver_memory() ||
                           stored_host_pointer() || overrun(false) || far_argument() || freed_driver_memory() ||
                           wrapped_offset();
    if (!explained) conclude(Explanation::kUnknownAddress, Verdict::kUnknown);
    name_tensor();
    const bool is_about_freed = freed != nullptr && finding_.block && finding_.block->overlaps(page_);
    problem_.earlier_owners = earlier_owners(context_, page_, is_about_freed ? freed : nullptr);
  }

 private:
  bool conclude(Explanation explanation, Verdict blame) {
    problem_.explanation = explanation;
    finding_.blame = blame;
    return true;
  }

  const FreedBlock* first_freed() const {
    const FreedBlock* freed = model_.blocks.first_freed_in(page_);
    return freed != nullptr ? freed : model_.mappings.first_freed_in(page_);
  }

  /// The latest work that names the block and is not known to have finished.
  const Use* unfinished_use(const Block& block) const {
    const Use* latest = nullptr;
    for (const Use& use : block.uses) {
      if (model_.streams.is_done({use.stream, use.site.seq})) continue;
      if (latest == nullptr || use.site.seq > latest->site.seq) latest = &use;
    }
    return latest;
  }

  /// Where the model is unsure whether a call waits, it takes the work for done. So done work may still be the one.
  const Use* likely_use(const Block& block) const {
    const Use* unfinished = unfinished_use(block);
    return unfinished == nullptr && block.uses.size() == 1 && block.uses.begin()->kernel == KernelId{}
               ? block.uses.begin()
               : unfinished;
  }

  void blame_use(const Use& use) {
    finding_.use = use.site.stack;
    problem_.use = use;
  }

  bool blame_argument(const SuspectArgument& argument, Explanation explanation, Verdict blame) {
    problem_.argument = argument;
    blame_use(argument.suspect.work);
    if (const auto& memory = argument.memory)
      point_at(finding_, fault_.address, Block{.range = memory->range, .kind = memory->kind, .alloc = memory->alloc});
    if (argument.memory && page_.end() <= argument.memory->range.address) finding_.offset.reset();
    return conclude(explanation, blame);
  }

  bool blame_index(const SuspectArgument& argument) {
    const bool is_below = page_.address < argument.memory->range.address;
    return blame_argument(argument, is_below ? Explanation::kBeforeArgument : Explanation::kPastArgument,
                          Verdict::kApplication);
  }

  /// The runtime pins such memory for the copy, and has to keep it so.
  bool pageable_side() {
    const SuspectArgument* side = arguments_.pageable_side();
    if (side == nullptr) return false;
    return fault_.host_memory.value_or(true)
               ? blame_argument(*side, Explanation::kPageableSide, Verdict::kRuntime)
               : blame_argument(*side, Explanation::kUnmappedPageableSide, Verdict::kApplication);
  }

  bool wrapped_argument() {
    const std::optional<FaultArguments::Wrap> wrap = arguments_.wrapped();
    if (!wrap) return false;
    problem_.element_size = wrap->element_size;
    return blame_argument(*wrap->argument, Explanation::kWrappedIndex, Verdict::kApplication);
  }

  /// A bad index misses by about the size of its buffer at most. Freed memory further off was more likely reached
  /// through a stored pointer.
  bool near_argument() {
    const SuspectArgument* argument = arguments_.nearest();
    if (argument == nullptr) return false;
    if (!argument->memory) {
      const bool on_host = fault_.host_memory.value_or(false);
      return blame_argument(*argument, on_host ? Explanation::kHostPointer : Explanation::kWildArgument,
                            Verdict::kApplication);
    }
    const uint64_t reach = std::max(argument->memory->range.size, first_freed() == nullptr ? kWideMargin : kPageSize);
    return !argument->memory->range.overlaps(page_) && arguments_.distance_to(*argument) < reach &&
           blame_index(*argument);
  }

  /// As far as a 32-bit index reaches, for a kernel that is known to have been running.
  bool far_argument() {
    constexpr uint64_t kReach = uint64_t{16} << 30;
    const SuspectArgument* argument = arguments_.nearest();
    return argument != nullptr && argument->memory && argument->suspect.naming != Naming::kInFlight &&
           !argument->memory->range.overlaps(page_) && arguments_.distance_to(*argument) < kReach &&
           blame_index(*argument);
  }

  /// Unless an index has strayed there, which the message allows for.
  bool stored_host_pointer() {
    const SuspectArgument* argument = arguments_.nearest();
    if (!fault_.host_memory.value_or(false) || argument == nullptr || argument->suspect.naming == Naming::kInFlight)
      return false;
    problem_.argument = *argument;
    blame_use(argument->suspect.work);
    return conclude(Explanation::kStoredHostPointer, Verdict::kApplication);
  }

  void point_at_freed(const FreedBlock& freed) {
    point_at(finding_, fault_.address, freed);
    problem_.age = age_of(freed, context_);
    problem_.freed_by = freed.free.api;
  }

  bool null_page() {
    if (page_.address >= kNullZoneEnd) return false;
    problem_.null_source = model_.summary.null_allocation;
    return conclude(Explanation::kNullPointer, Verdict::kApplication);
  }

  bool live_block() {
    const Block* block = model_.blocks.first_live_in(page_);
    if (block == nullptr) return false;
    point_at(finding_, fault_.address, *block);
    if (const Use* use = likely_use(*block)) blame_use(*use);
    if (block->dropped) return conclude(Explanation::kReleasedByRuntime, Verdict::kRuntime);
    if (block->kind == MemoryKind::kRegistered) {
      const SuspectArgument* argument = arguments_.pointing_into(block->range);
      return argument != nullptr ? blame_argument(*argument, Explanation::kNeedsDevicePointer, Verdict::kApplication)
                                 : conclude(Explanation::kRegisteredMemory, Verdict::kUnknown);
    }
    if (block->in_device_memory() && other_device_is_busy(*block))
      return conclude(Explanation::kOtherDeviceBusy, Verdict::kUnknown);
    return conclude(Explanation::kValidBlock, Verdict::kRuntime);
  }

  bool other_device_is_busy(const Block& block) const {
    return std::any_of(model_.streams.all().begin(), model_.streams.all().end(), [&](const auto& entry) {
      return entry.second.device != block.device && !Streams::unfinished(entry.second).empty();
    });
  }

  bool live_mapping() {
    const Block* mapping = model_.mappings.first_live_in(page_);
    if (mapping == nullptr) return false;
    point_at(finding_, fault_.address, *mapping);
    uint64_t device = Mapping::bit(mapping->device);
    if (const Use* use = likely_use(*mapping)) {
      blame_use(*use);
      const Stream* stream = model_.streams.find(use->stream);
      if (use->kernel != KernelId{} && stream != nullptr) device = Mapping::bit(stream->device);
    }
    const Mapping& rights = model_.vmm.mappings[mapping->range.address];
    if ((rights.readers & rights.writers & device) != 0) {
      problem_.access_set = rights.access;
      return conclude(Explanation::kValidMapping, Verdict::kRuntime);
    }
    if ((rights.readers & device) == 0) return conclude(Explanation::kNoAccess, Verdict::kApplication);
    if (fault_.read_only) return conclude(Explanation::kWriteToReadOnly, Verdict::kApplication);
    return conclude(Explanation::kReadOnly, Verdict::kUnknown);
  }

  bool freed_block(const FreedBlock& freed) {
    point_at_freed(freed);
    const Use* use = unfinished_use(freed.block);
    if (use == nullptr) return freed_without_user();
    blame_use(*use);
    const Stream& stream = *model_.streams.find(use->stream);
    if (use->site.seq > freed.free.seq) return conclude(Explanation::kSubmittedAfterFree, Verdict::kApplication);
    if (stream.runtime != freed.freed_by.runtime) return conclude(Explanation::kOtherRuntime, Verdict::kRuntime);
    if (stream.device != freed.block.device || freed.block.kind == MemoryKind::kPool ||
        freed.block.kind == MemoryKind::kMapping)
      return conclude(Explanation::kFreeSkipsStream, Verdict::kApplication);
    return conclude(Explanation::kFreeShouldHaveWaited, Verdict::kRuntime);
  }

  bool freed_without_user() {
    const Summary& seen = model_.summary;
    if (seen.runtimes.size() > 1) return conclude(Explanation::kTwoRuntimes, Verdict::kRuntime);
    if (seen.launches == seen.opaque_launches) return conclude(Explanation::kNoArgumentsSeen, Verdict::kUnknown);
    return conclude(Explanation::kStoredPointer, Verdict::kApplication);
  }

  bool hole() {
    const Reservation* reservation = model_.vmm.reservation_at(page_.address);
    if (reservation == nullptr) return false;
    point_at(finding_, fault_.address, *reservation);
    return conclude(Explanation::kNeverMapped, Verdict::kApplication);
  }

  bool live_driver_memory() {
    const Block* region = model_.driver.first_live_in(page_);
    if (region == nullptr) return false;
    point_at(finding_, fault_.address, *region);
    return conclude(Explanation::kLiveInDriver, Verdict::kRuntime);
  }

  bool freed_driver_memory() {
    const FreedBlock* freed = model_.driver.first_freed_in(page_);
    if (freed == nullptr) return false;
    point_at_freed(*freed);
    return conclude(Explanation::kFreedInDriver, Verdict::kUnknown);
  }

  /// This and `wrapped_offset` go by the blocks' uses, which a log and the words in a struct also give. A wide margin
  /// needs a running kernel that was given the block; without one, only the next page counts.
  bool overrun(bool by_argument) {
    const Block* block = nullptr;
    for (BlockTable* table : {&model_.blocks, &model_.mappings, &model_.driver}) {
      const Block* below = table->live_below(page_.address);
      if (below != nullptr && (block == nullptr || below->range.address > block->range.address)) block = below;
    }
    if (block == nullptr || block->range.end() > page_.address) return false;
    const Use* use = unfinished_use(*block);
    const bool next_page = page_.address - block->range.end() < kPageSize;
    const bool near = page_.address - block->range.end() < kWideMargin && first_freed() == nullptr;
    if (by_argument ? use == nullptr || use->kernel == KernelId{} || !(next_page || near) : !next_page) return false;
    point_at(finding_, fault_.address, *block);
    if (by_argument) blame_use(*use);
    return conclude(Explanation::kOverrun, Verdict::kApplication);
  }

  bool wrapped_offset() {
    for (const uint64_t element_size : {1U, 2U, 4U, 8U}) {
      const Address meant = page_.address + (element_size << 32);
      const Block* block = model_.blocks.live_at(meant);
      const Use* use = block != nullptr ? unfinished_use(*block) : nullptr;
      if (use == nullptr || meant - block->range.address < element_size << 31) continue;
      finding_.block = block->range;
      finding_.memory = block->kind;
      finding_.alloc = block->alloc.stack;
      problem_.element_size = element_size;
      blame_use(*use);
      return conclude(Explanation::kWrappedIndex, Verdict::kApplication);
    }
    return false;
  }

  void name_tensor() {
    if (!finding_.block || problem_.argument) return;
    const Range last_byte{finding_.block->end() - 1, 1};
    problem_.tensor = model_.tensors.first_live_in(page_.address >= finding_.block->end() ? last_byte : page_);
  }

  const Context& context_;
  Model& model_;
  const Fault& fault_;
  Finding& finding_;
  GpuFault& problem_;
  Range page_;
  FaultArguments arguments_;
};

Verdict blame_for(FaultCause cause) {
  if (cause == FaultCause::kApertureViolation || cause == FaultCause::kTrap) return Verdict::kApplication;
  return cause == FaultCause::kEccError ? Verdict::kRuntime : Verdict::kUnknown;
}

/// Where the page's explanation has blamed some work, that is the culprit, and is as sure as its suspect is.
void add_culprit(const Context& context, const std::vector<Suspect>& suspects, Finding& finding, GpuFault& problem) {
  std::optional<Suspect> chosen;
  if (problem.argument) chosen = problem.argument->suspect;
  for (const Suspect& one : suspects) {
    if (!chosen && problem.use && one.work.site.seq == problem.use->site.seq) chosen = one;
  }
  if (problem.use && !chosen) return;
  problem.culprit = name_culprit(context, suspects, chosen);
  if (!problem.culprit.named) return;
  finding.use = problem.culprit.named->work.site.stack;
  // A pointer from unwritten memory leads anywhere.
  if (problem.culprit.unwritten && problem.explanation == Explanation::kUnknownAddress && !problem.cause)
    finding.blame = Verdict::kApplication;
  if (problem.culprit.unwritten && !finding.block) finding.alloc = problem.culprit.unwritten->memory->alloc.stack;
}

void describe_fault(const Context& context, const Fault& fault, Finding& finding) {
  const std::vector<Suspect> suspects = find_suspects(context.model, fault.dispatches);
  GpuFault problem{.cause = fault.cause,
                   .logged_kernel = fault.kernel,
                   .address_is_cut = fault.address_is_cut,
                   .in_flight = work_in_flight(context.model, nullptr)};
  finding.use = {};
  if (!fault.no_address) {
    finding.address = fault.address;
    Attribution(context, fault, suspects, finding, problem).explain();
  }
  const Summary& seen = context.model.summary;
  const bool has_seen_nothing =
      seen.from_log ? !context.model.has_seen_memory() : seen.api_calls + seen.driver_allocations == 0;
  if (fault.no_address || (has_seen_nothing && problem.explanation != Explanation::kNullPointer))
    problem.explanation = fault.no_address ? Explanation::kNoAddress : Explanation::kNothingSeen;
  // Code for another GPU faults at null too.
  if (fault.no_address ||
      (has_seen_nothing && (fault.kernel.empty() || problem.explanation != Explanation::kNullPointer)))
    finding.blame = Verdict::kUnknown;
  if (seen.from_log && finding.blame == Verdict::kUnknown && fault.kernel.empty())
    problem.culprit = guess_from_last_launch(context.model, finding);
  if (fault.cause) finding.blame = blame_for(*fault.cause);
  if (fault.cause != FaultCause::kEccError && !seen.from_log) add_culprit(context, suspects, finding, problem);
  context.describe(finding, {std::move(problem)});
}

}  // namespace

void apply(const Context& context, const Fault& fault) {
  std::optional<GpuFailure>& failure = context.model.summary.gpu_failure;
  // A log may quote the error of calls that have failed already.
  const bool only_quotes = fault.no_address && !fault.cause && context.model.summary.calls_are_failing();
  const bool is_known = fault.addendum || only_quotes;
  // A page's address leaves the low bits for the cause.
  const uint64_t cause_bits = fault.cause ? 1 + static_cast<uint64_t>(*fault.cause) : 0;
  const uint64_t key = only_quotes ? failure->key : fault.address.page().value + cause_bits;
  Finding* finding = is_known ? context.findings.find(Kind::kGpuFault, key) : context.raise(Kind::kGpuFault, key);
  if (!failure) failure = {.key = key};
  if (finding == nullptr) return;
  if (!is_known) describe_fault(context, fault, *finding);
  quote_once(*finding, "reason", fault.reason);
  for (const std::string& detail : fault.details) quote_once(*finding, "detail", detail);
}

void apply(const Context& context, const Traceback& /*traceback*/) {
  const std::optional<GpuFailure>& failure = context.model.summary.gpu_failure;
  Finding* finding = failure ? context.findings.find(Kind::kGpuFault, failure->key) : nullptr;
  if (finding == nullptr) return;
  if (finding->use == StackId{}) finding->use = context.site.stack;
  finding->relate("python", "was here when it learnt of the failure; the kernel may have been launched earlier",
                  context.site.stack);
}

}  // namespace hipsentry
