// What the page of a GPU fault was, and whose bug that makes it.
#include <fmt/format.h>

#include "tracer/checks/phrases.h"
#include "tracer/text.h"

namespace hipsentry {
namespace {

class Attribution {
 public:
  Attribution(const Context& context, const Fault& fault, Finding& finding)
      : context_(context),
        model_(context.model),
        fault_(fault),
        finding_(finding),
        page_{fault.address.page(), kPageSize} {}

  /// Tries the explanations from the most certain to the least.
  void explain() {
    const FreedBlock* freed = first_freed();
    // Freed memory that no unfinished work names explains less than a running kernel's argument that ends here.
    const bool explained = null_page() || live_block() || live_mapping() ||
                           (freed != nullptr && unfinished_use(freed->block) != nullptr && freed_block(*freed)) ||
                           overrun(true) || (freed != nullptr && freed_block(*freed)) || hole() || driver_memory() ||
                           overrun(false) || wrapped_offset();
    if (!explained)
      say("which no allocation that hipsentry saw has ever covered", Verdict::kUnknown,
          "the address is unknown: a wild pointer, an index far out of range, or the driver or firmware");
    name_tensor();
    relate_earlier_owners(finding_, context_, page_, finding_.free != StackId{} || finding_.block ? freed : nullptr);
  }

 private:
  bool say(std::string_view what, Verdict blame, std::string evidence) {
    finding_.message = fmt::format("the GPU faulted at {}, {}", hex(fault_.address), what);
    finding_.blame = blame;
    finding_.evidence = std::move(evidence);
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

  std::string blame_use(const Use& use) {
    finding_.use = use.site.stack;
    return work_text(context_.dictionary, use.site, use.kernel);
  }

  bool null_page() {
    if (page_.address >= kNullZoneEnd) return false;
    if (const auto& source = model_.summary.null_allocation) {
      finding_.relate("null-source",
                      fmt::format("the last allocation to give null was a {} of {}", source->site.api.text(),
                                  size_text(source->size)),
                      source->site.stack);
    }
    return say("through a null pointer", Verdict::kApplication, "a kernel followed a null pointer");
  }

  bool live_block() {
    const Block* block = model_.blocks.first_live_in(page_);
    if (block == nullptr) return false;
    point_at(finding_, fault_.address, *block);
    if (const Use* use = likely_use(*block)) blame_use(*use);
    const std::string what = place_text(fault_.address, *block) + " that is live";
    if (block->dropped)
      return say(what, Verdict::kRuntime, "the runtime released the block's memory, which the program had not freed");
    if (block->kind == MemoryKind::kRegistered) {
      return say(
          what, Verdict::kUnknown,
          "registered memory can have another address on the GPU; kernels need the one from hipHostGetDevicePointer");
    }
    if (block->in_device_memory() && other_device_is_busy(*block)) {
      return say(what, Verdict::kUnknown,
                 "another device was running, and may have reached the block without peer access");
    }
    return say(what, Verdict::kRuntime,
               "the calls that made the block were valid, and the page should be mapped read-write");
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
    const std::string place = place_text(fault_.address, *mapping);
    if ((rights.readers & rights.writers & device) != 0) {
      finding_.relate("access", fmt::format("set by {}", rights.access.api.text()), rights.access.stack);
      return say(place + " that is mapped read-write", Verdict::kRuntime,
                 "every call was valid and the page was mapped read-write");
    }
    if ((rights.readers & device) == 0)
      return say(place + " with no access", Verdict::kApplication,
                 "the program never gave the device access to the mapping");
    if (fault_.read_only)
      return say(place + " that is read-only", Verdict::kApplication, "the GPU wrote to a read-only mapping");
    return say(place + " that is readable", Verdict::kUnknown,
               "the mapping is read-only, and the fault does not say that it was a write");
  }

  bool freed_block(const FreedBlock& freed) {
    point_at(finding_, fault_.address, freed);
    const std::string what = fmt::format("{} {} by {}", place_text(fault_.address, freed.block),
                                         freed_text(freed, context_.site), freed.free.api.text());
    const Use* use = unfinished_use(freed.block);
    if (use == nullptr) return freed_without_user(what);
    const std::string work = blame_use(*use);
    const Stream& stream = *model_.streams.find(use->stream);
    if (use->site.seq > freed.free.seq) {
      return say(what, Verdict::kApplication,
                 fmt::format("{} was submitted after the free{}", work,
                             use->suspect ? ", with a stale word among its arguments that points into the block" : ""));
    }
    if (stream.runtime != freed.freed_by.runtime) {
      return say(what, Verdict::kRuntime,
                 fmt::format("{} was submitted before the free, but through another copy of the runtime, which the "
                             "free does not wait for",
                             work));
    }
    if (stream.device != freed.block.device || freed.block.kind == MemoryKind::kPool ||
        freed.block.kind == MemoryKind::kMapping) {
      return say(what, Verdict::kApplication,
                 fmt::format("{} on {} may still have been running, and {} does not wait for that stream", work,
                             Streams::describe(stream.id), freed.free.api.text()));
    }
    return say(what, Verdict::kRuntime,
               fmt::format("{} was submitted before the free, which should have waited for it", work));
  }

  bool freed_without_user(const std::string& what) {
    if (model_.summary.runtimes.size() > 1) {
      return say(what, Verdict::kRuntime,
                 "two runtimes are loaded, and a free through one does not wait for the other's kernels");
    }
    if (model_.summary.launches == model_.summary.opaque_launches) {
      return say(what, Verdict::kUnknown,
                 "no kernel's arguments were seen, so the access may have been submitted before or after the free");
    }
    return say(
        what, Verdict::kApplication,
        "no call names the block after its free, so a kernel reached it through a stored pointer or a bad index");
  }

  bool hole() {
    const Reservation* reservation = model_.vmm.reservation_at(page_.address);
    if (reservation == nullptr) return false;
    point_at(finding_, fault_.address, Block{.range = reservation->range, .alloc = reservation->site});
    return say(fmt::format("{} into a reservation, where nothing is mapped", size_text(*finding_.offset)),
               Verdict::kApplication, "the program never mapped the page");
  }

  bool driver_memory() {
    if (const Block* region = model_.driver.first_live_in(page_)) {
      point_at(finding_, fault_.address, *region);
      return say(place_text(fault_.address, *region) + " that is live at the driver's level", Verdict::kRuntime,
                 "the driver had not been asked to release the page");
    }
    const FreedBlock* freed = model_.driver.first_freed_in(page_);
    if (freed == nullptr) return false;
    point_at(finding_, fault_.address, *freed);
    return say(fmt::format("{} {} at the driver's level", place_text(fault_.address, freed->block),
                           freed_text(*freed, context_.site)),
               Verdict::kUnknown, "the memory was allocated below HIP, so the calls that used it were not seen");
  }

  /// A wide margin needs a running kernel that was given the block; without one, only the next page counts.
  bool overrun(bool by_argument) {
    constexpr uint64_t kWideMargin = 2 << 20;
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
    return say(place_text(fault_.address, *block) + " that is live", Verdict::kApplication,
               by_argument ? fmt::format("{} was given that block, and likely overran it", blame_use(*use))
                           : "a kernel likely overran the block");
  }

  /// An index that overflows 32 bits lands 2^32 elements below where it was meant to.
  bool wrapped_offset() {
    for (const uint64_t element_size : {1U, 2U, 4U, 8U}) {
      const Address meant = page_.address + (element_size << 32);
      const Block* block = model_.blocks.live_at(meant);
      const Use* use = block != nullptr ? unfinished_use(*block) : nullptr;
      if (use == nullptr || meant - block->range.address < element_size << 31) continue;
      finding_.block = block->range;
      finding_.alloc = block->alloc.stack;
      return say(fmt::format("2^32 elements of {} below a place {}", count_text(element_size, "byte"),
                             place_text(meant, *block)),
                 Verdict::kApplication, fmt::format("a 32-bit index in {} likely overflowed", blame_use(*use)));
    }
    return false;
  }

  void name_tensor() {
    if (!finding_.block) return;
    const Range last_byte{finding_.block->end() - 1, 1};
    const bool past_end = page_.address >= finding_.block->end();
    if (const std::optional<Block> tensor = model_.tensors.first_live_in(past_end ? last_byte : page_)) {
      finding_.relate("tensor", place_text(fault_.address, *tensor), tensor->alloc.stack, tensor->range.size);
    }
  }

  const Context& context_;
  Model& model_;
  const Fault& fault_;
  Finding& finding_;
  Range page_;
};

void describe_fault(const Context& context, const Fault& fault, Finding& finding) {
  finding.use = {};
  if (!fault.no_address) {
    finding.address = fault.address;
    Attribution(context, fault, finding).explain();
  }
  const Summary& seen = context.model.summary;
  if (fault.cause) {
    describe_gpu_failure(*fault.cause, finding);
  } else if (fault.no_address || seen.api_calls + seen.driver_allocations == 0) {
    finding.message = fault.no_address ? "the GPU faulted, at an address that is not given"
                                       : "the GPU faulted at " + hex(fault.address);
    finding.blame = Verdict::kUnknown;
    finding.evidence = fault.no_address ? "without an address, nothing ties the fault to a block"
                                        : "no allocation was seen, so nothing says what the address was";
  }
  // Only a fault from a log has a place, which is its line.
  if (context.site.stack != StackId{}) finding.relate("reported", "in the log", context.site.stack);
  relate_unfinished_work(finding, context.model, context.dictionary, nullptr);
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
  const auto add_once = [&](const char* role, const std::string& text) {
    constexpr size_t kMostFacts = 40;
    const auto same = [&](const Related& fact) { return fact.text == text; };
    if (!text.empty() && finding->related.size() < kMostFacts &&
        std::none_of(finding->related.begin(), finding->related.end(), same))
      finding->relate(role, text);
  };
  add_once("reason", fault.reason);
  for (const std::string& detail : fault.details) add_once("detail", detail);
}

}  // namespace hipsentry
