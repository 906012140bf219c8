#include "tracer/report/wording.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "tracer/base/text.h"
#include "tracer/report/finding_writer.h"

namespace hipsentry {
namespace {

/// The backward pass has no lines of the program's own, so each of its stacks is followed by the forward pass's.
void relate_forward_lines(Finding& finding, const Dictionary& dictionary) {
  std::vector<std::pair<std::string, StackId>> sides = {
      {"the use", finding.use}, {"the free", finding.free}, {"the allocation", finding.alloc}};
  for (const Related& fact : finding.related) {
    if (fact.role == "other-use") sides.emplace_back("the other use", fact.stack);
    if (fact.role == "in-flight" || fact.role == "or-running") sides.emplace_back("work in flight", fact.stack);
  }
  std::set<std::pair<std::string, StackId>> named;
  for (const auto& [side, id] : sides) {
    const Stack& stack = dictionary.stacks[id];
    if (stack.node.empty() || !named.emplace(stack.node, stack.forward).second) continue;
    finding.relate("backward",
                   fmt::format("{} is in {}{}", side, stack.node,
                               stack.forward != StackId{} ? ", which the forward pass made here" : ""),
                   stack.forward);
  }
}

}  // namespace

void put_into_words(Finding& finding, const Dictionary& dictionary) {
  if (finding.stands_for_other_sites())
    finding.relate("note", "the count includes all further call sites of this kind");
  FindingWriter writer(finding, dictionary);
  std::visit([&](const auto& problem) { writer.write(problem); }, finding.problem->fields);
  relate_forward_lines(finding, dictionary);
  if (finding.problem->follows_early_release) {
    finding.blame = Verdict::kRuntime;
    finding.evidence =
        "the runtime had released a live block while it was freeing another, so one address had two owners";
  }
}

std::string FindingWriter::address() const { return hex(*finding_.address); }

std::string FindingWriter::block_at() const { return block() + " at " + hex(finding_.block->address); }

void FindingWriter::begin_with(const Pointer& pointer) {
  using enum Pointer::Role;
  if (pointer.role == kArgument || pointer.role == kInsideArgument) {
    finding_.message =
        fmt::format("argument {} of {} {} {}", pointer.argument + 1, dictionary_.kernel_name(pointer.kernel),
                    pointer.role == kArgument ? "is" : "holds", hex(pointer.address));
  } else {
    const char* noun = pointer.role == kShared ? "shared pointer" : pointer.role == kSource ? "source" : "destination";
    finding_.message = fmt::format("the {}{} is {}", noun, pointer.node ? " of a node" : "", hex(pointer.address));
  }
  if (pointer.node)
    finding_.relate("node", fmt::format("put in the graph by {}", pointer.node->api.text()), pointer.node->stack);
}

void FindingWriter::relate_owners(const std::vector<EarlierOwner>& owners) {
  for (const EarlierOwner& owner : owners) {
    finding_.relate("earlier-owner",
                    fmt::format("{} at {}, {}", block_text(owner.range.size, owner.memory), hex(owner.range.address),
                                freed_text(owner.memory, owner.age)),
                    owner.free, owner.range.size);
  }
}

void FindingWriter::relate_work(const char* role, const std::vector<Use>& uses) {
  for (const Use& use : uses) finding_.relate(role, work_on_stream(use), use.site.stack);
}

void FindingWriter::relate_new_owner(const Block& tensor) {
  finding_.relate("new-owner",
                  fmt::format("{} at {} has the memory now", block_text(tensor), hex(tensor.range.address)),
                  tensor.alloc.stack, tensor.range.size);
}

void FindingWriter::relate_uncertainty(Uncertainty uncertainty) {
  constexpr auto kReasons =
      names("", "the pointer is a word inside a struct, and could be an old value in its padding",
            "the pointer could be an end or an offset from another argument, which the kernel never follows",
            "which bytes a kernel reads and writes is not known",
            "the memory is shared, so another process could give the order",
            "the program may have made sure that the new tensor has the old one's address");
  if (uncertainty != Uncertainty::kNone)
    finding_.relate("unsure", fmt::format("this is a warning because {}", kReasons[static_cast<size_t>(uncertainty)]));
}

// --- Work that names bad memory

void FindingWriter::write(const UseOfFreed& problem) {
  begin_with(problem.pointer);
  finding_.message += fmt::format(", {} {}", place(), freed(problem.age));
  relate_owners(problem.earlier_owners);
  if (problem.kept_from_reuse) {
    finding_.relate("note",
                    "hipsentry keeps freed addresses from reuse. Without that (--hold-addresses 0), "
                    "this pointer could have reached another block unnoticed.");
  }
  relate_uncertainty(problem.uncertainty);
}

void FindingWriter::write(const ReplayOfDead& problem) {
  begin_with(problem.pointer);
  finding_.message +=
      fmt::format(", {} that was live when the node was made, and was {}", place(), freed(problem.age.value_or(0)));
  if (problem.new_owner) relate_new_owner(*problem.new_owner);
  finding_.relate("advice",
                  "a graph keeps addresses, not tensors. Keep this one alive as long as the graph, and copy new data "
                  "into it; or capture again");
  relate_uncertainty(problem.uncertainty);
}

void FindingWriter::write(const Overrun& problem) {
  begin_with(problem.pointer);
  finding_.message += fmt::format(", {}, and its {} end {} past the {}", place(), count_text(problem.size, "byte"),
                                  size_text(problem.pointer.address + problem.size - finding_.block->end()),
                                  finding_.memory == MemoryKind::kTensor ? "tensor" : "block");
}

void FindingWriter::write(const NullAccess& problem) {
  begin_with(problem.pointer);
  finding_.message += problem.pointer.address.is_null() ? ", a null pointer" : ", a null pointer plus an offset";
  if (const auto& source = problem.source) {
    finding_.message += fmt::format("; the last allocation to give null was a {} of {}{}", source->site.api.text(),
                                    size_text(source->size), source->size == 0 ? "" : ", which failed");
  }
}

void FindingWriter::write(const NoPeerAccess& problem) {
  begin_with(problem.pointer);
  finding_.message += fmt::format(", {} on device {}, but the kernel runs on device {}, which has no peer access to it",
                                  place(), problem.owner, problem.accessor);
}

void FindingWriter::write(const UseOfUnmapped& problem) {
  begin_with(problem.pointer);
  if (finding_.address != problem.pointer.address) finding_.message += " and runs on to " + address();
  finding_.message += problem.age ? fmt::format(", {} {}", place(), freed(*problem.age))
                                  : fmt::format(", {} into a reservation of {}, where nothing is mapped",
                                                size_text(*finding_.offset), size_text(finding_.block->size));
  relate_owners(problem.earlier_owners);
}

void FindingWriter::write(const NoAccess& problem) {
  begin_with(problem.pointer);
  const std::string lack = !problem.last_set
                               ? "has had no access set since it was mapped; every new mapping starts with none"
                           : problem.read_only ? "is read-only"
                                               : fmt::format("gives device {} no access", problem.device);
  finding_.message += fmt::format(" and reaches {} that {}", block_at(), lack);
  if (const auto& set = problem.last_set)
    finding_.relate("access", fmt::format("last set by {}", set->api.text()), set->stack);
}

void FindingWriter::write(const RedzoneChanged& problem) {
  finding_.message =
      fmt::format("the {} was written at {}, {}", problem.guarded ? "padding" : "red zone", address(), place());
  finding_.relate("note", problem.guarded
                              ? "the write stayed within the alignment, short of the guard, so the kernel is not known"
                              : "any kernel since the allocation may have done it; --deep stops the one that does");
}

void FindingWriter::write(const UninitialisedRead& problem) {
  begin_with(problem.pointer);
  finding_.message += fmt::format(", {} that nothing has written", place());
}

void FindingWriter::write(const HostUseOfFreed& problem) {
  finding_.message = fmt::format("the CPU {} {}, {} {}", problem.signal.write ? "wrote" : "read", address(), place(),
                                 freed(problem.age));
}

void FindingWriter::write(const UseOfDestroyed& problem) {
  finding_.message = fmt::format("{} {} was destroyed by {}, {} earlier", name_of(problem.handle.kind),
                                 hex(problem.handle.handle), problem.destroyed_by.text(), duration_text(problem.age));
}

// --- Allocating and freeing

void FindingWriter::write(const ZeroSizeRequest& problem) {
  finding_.message = problem.error ? fmt::format("a request for 0 bytes failed with {}", problem.error->name.text())
                                   : "a request for 0 bytes; the pointer that it gives is null";
}

void FindingWriter::write(const FreeOfNull& /*problem*/) {
  finding_.message = "a free of a null pointer, which does nothing";
}

void FindingWriter::write(const FreeInsideBlock& /*problem*/) {
  finding_.message = fmt::format("{} is {}, not its start; ROCm up to 6.4 frees the whole block", address(), place());
}

void FindingWriter::write(const FreeOfUnknown& /*problem*/) {
  finding_.message = address() + " is not a block that the runtime allocated";
}

void FindingWriter::write(const FreeOfFreed& problem) {
  finding_.message = fmt::format("{} is {} that was already {}", address(), place(), freed(problem.age));
}

void FindingWriter::write(const Leak& problem) {
  const std::string bytes = size_text(problem.bytes);
  finding_.message =
      problem.what == Leak::Of::kCache
          ? fmt::format("{} unused in an allocator's cache at exit, in {}", bytes, count_text(problem.count, "segment"))
          : fmt::format("{} in {} still allocated at exit", bytes,
                        count_text(problem.count, problem.what == Leak::Of::kTensors ? "tensor" : "block"));
}

void FindingWriter::write(const VmmMisuse& problem) { finding_.message = misuse_message(problem); }

std::string FindingWriter::misuse_message(const VmmMisuse& misuse) const {
  using enum VmmMisuse::Mistake;
  switch (misuse.mistake) {
    case kUnknownHandle:
      return hex(misuse.handle) + " is not an allocation handle";
    case kReleasedHandle:
      return fmt::format("handle {} was already released", hex(misuse.handle));
    case kNothingMapped:
      return fmt::format("nothing is mapped at {}{}", address(), misuse.age ? "; it was " + freed(*misuse.age) : "");
    case kPartOfMapping:
      return fmt::format("the range covers only part of a mapping: {} is {}", address(), place());
    case kNotAReservation:
      return address() + " is not the start of a reservation";
    case kStillMapped:
      return "the reservation still holds " + block_at();
    case kOutsideReservation:
      return fmt::format("the {} at {} are not inside a reservation", count_text(misuse.size, "byte"), address());
    case kOverlap:
      return "the range overlaps " + block_at();
    case kLargerThanAllocation:
      break;
  }
  return fmt::format("{} cannot be mapped from an allocation of {}", size_text(misuse.size),
                     size_text(misuse.allocated));
}

// --- Calls that fail or block

void FindingWriter::write(const FailedCall& problem) {
  finding_.message = fmt::format("the call failed with {} ({})", problem.error.name.text(), problem.error.code);
}

void FindingWriter::write(const BrokenCapture& problem) {
  const std::string_view error = problem.error.name.text();
  finding_.message =
      problem.error.cause == Cause::kBreaksCapture
          ? fmt::format(
                "this call is not allowed while a stream is being captured: it failed with {} and broke the capture",
                error)
          : fmt::format("the capture is broken ({}), by an earlier call that hipsentry does not hook", error);
  finding_.relate("capture", fmt::format("begun by {}", problem.begin.api.text()), problem.begin.stack);
}

void FindingWriter::write(const BlockedCall& problem) {
  finding_.message =
      fmt::format("thread {} has been blocked in this call for {}", problem.tid, duration_text(problem.duration));
  relate_work("in-flight", problem.in_flight);
}

void FindingWriter::write(const Trouble& problem) {
  switch (problem.what) {
    case Trouble::What::kGpuHang:
      finding_.message = "the GPU hung, which ends in a reset; no memory fault is in the log";
      finding_.evidence = "a kernel of this process or another never ended, or the driver or firmware hung";
      break;
    case Trouble::What::kCollectiveTimeout:
      finding_.message = "a collective operation never finished";
      finding_.evidence = "another rank failed or never joined it, or the GPUs cannot reach each other";
      break;
    case Trouble::What::kFailedFree:
      finding_.message = "the driver would not release some memory; that is a failed free, and no fault of a kernel";
      finding_.evidence = "the memory was still in use or, at a program's start, SELinux may be denying it /dev/kfd";
      break;
    case Trouble::What::kFailedCall:
      finding_.message = problem.text;
      return;
  }
  finding_.relate("detail", problem.text);
}

void FindingWriter::write(const MixedRuntimes& problem) {
  finding_.message =
      fmt::format("{} HIP runtimes are loaded: {}", problem.paths.size(), fmt::join(problem.paths, " and "));
  finding_.relate("advice",
                  "each waits only for its own work before a free. Build everything against one runtime; "
                  "until then, --quarantine can keep the run alive");
}

}  // namespace hipsentry
