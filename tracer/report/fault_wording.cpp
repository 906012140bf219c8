// The text of the findings about a GPU that has faulted or stopped.
#include <fmt/format.h>

#include "tracer/base/text.h"
#include "tracer/report/finding_writer.h"

namespace hipsentry {
namespace {

/// The message and the evidence.
std::pair<const char*, const char*> words_for(FaultCause cause) {
  switch (cause) {
    case FaultCause::kApertureViolation:
      return {"a kernel used a wild address, beyond all that the GPU can map (an aperture violation)",
              "a kernel followed a wild pointer, or used an index far out of range"};
    case FaultCause::kTrap:
      return {"a kernel trapped, as it does when an assert in it fails",
              "a kernel stopped itself; an assert's text is in the program's output"};
    case FaultCause::kIllegalInstruction:
      return {"a kernel ran an illegal instruction",
              "the code may have been built for another GPU (see HSA_OVERRIDE_GFX_VERSION), or been overwritten"};
    case FaultCause::kQueueError:
      return {"the GPU stopped a queue that it could not carry out",
              "a launch may have asked for more than the GPU has, or the runtime wrote a bad packet"};
    case FaultCause::kReset:
      return {"the GPU hung and was reset, which lost its memory",
              "a kernel of this process or another never ended, or the driver or firmware hung; see dmesg"};
    case FaultCause::kEccError:
      break;
  }
  return {"the GPU's memory had an error that ECC could not correct",
          "that is the hardware's fault, and not the program's; see dmesg"};
}

const char* how_sure(Naming naming, bool alone) {
  switch (naming) {
    case Naming::kBreadcrumbs:
      return alone ? "certain: all work before it had finished, and it had not"
                   : "it was the first unfinished work on its stream";
    case Naming::kQueue:
      return "likely: its packet is where the hardware queue stopped";
    case Naming::kBesideQueue:
      return "possible: its packet is the last before the place where the hardware queue stopped";
    case Naming::kInFlight:
      break;
  }
  return "possible: it was not known to have finished";
}

}  // namespace

std::string FindingWriter::argument_text(const SuspectArgument& argument) const {
  const Access& access = argument.access;
  const std::vector<std::string>& names = dictionary_.kernels[access.kernel].parameters;
  const bool has_name = access.argument < names.size() && !names[access.argument].empty();
  return fmt::format("{}argument {}{} of {}", access.in_struct ? "in " : "", access.argument + 1,
                     has_name ? " (" + names[access.argument] + ")" : "", dictionary_.kernel_name(access.kernel));
}

std::string FindingWriter::distance_text(const NamedMemory& memory) const {
  const Address page = finding_.address->page();
  if (page + kPageSize > memory.range.address) return place_text(*finding_.address, memory.range, memory.kind);
  const uint64_t distance = memory.range.address - *finding_.address;
  return fmt::format("{} before the start of {}", distance <= kPageSize ? "just" : size_text(distance),
                     block_text(memory));
}

void FindingWriter::relate_culprit(const Culprit& culprit, const std::vector<Use>& in_flight) {
  const auto relate = [&](const char* role, const Suspect& one) {
    finding_.relate(role, fmt::format("{}; {}", work_on_stream(one.work), how_sure(one.naming, culprit.others.empty())),
                    one.work.site.stack);
  };
  if (const auto& launch = culprit.last_launch) {
    const auto& freed = culprit.freed_before_launch;
    finding_.message += fmt::format("; the last launch in the log is {}{}", work(*launch),
                                    freed ? ", which followed the free of " + block_text(freed->block) : "");
  }
  if (culprit.named) relate("running", *culprit.named);
  for (const Suspect& other : culprit.others) relate("or-running", other);
  if (const auto& input = culprit.unwritten) {
    finding_.relate("unwritten",
                    fmt::format("{} is {} that nothing had written", argument_text(*input), block_text(*input->memory)),
                    input->memory->alloc.stack, input->memory->range.size);
  }
  // Behind work that is known to have been running, the rest had not begun.
  const bool is_exact = culprit.named && culprit.named->naming == Naming::kBreadcrumbs;
  relate_work("in-flight", is_exact ? std::vector{culprit.named->work} : in_flight);
}

void FindingWriter::describe_guess(const Culprit& culprit) {
  const SuspectArgument& likeliest = culprit.guarded.front();
  finding_.message = fmt::format("{} made an illegal access, most likely {} argument {}, {}", work(culprit.named->work),
                                 culprit.guards_before ? "before the start of" : "past the end of",
                                 likeliest.access.argument + 1, block_text(*likeliest.memory));
  finding_.evidence =
      "the kernel is certain, but the driver gives no address; " +
      (culprit.guarded.size() == 1 ? std::string("this is its only guarded argument")
                                   : "the argument is a guess from the sizes, the grid, and what had been written");
  for (const SuspectArgument& other : std::span(culprit.guarded).subspan(1)) {
    finding_.relate("or-argument", fmt::format("argument {}, {}", other.access.argument + 1, block_text(*other.memory)),
                    other.memory->alloc.stack, other.memory->range.size);
  }
}

void FindingWriter::write(const StickyError& problem) {
  finding_.message = fmt::format("earlier work failed on the GPU, and this call was the first to return {} ({})",
                                 problem.error.name.text(), problem.error.code);
  finding_.evidence = "the error gives no address and no kernel; the cause is most likely among the work in flight";
  const Culprit& culprit = problem.culprit;
  if (!culprit.guarded.empty()) {
    describe_guess(culprit);
  } else if (culprit.named) {
    const bool asserts = problem.failure == StickyError::Failure::kAssert;
    finding_.message = fmt::format("{} {} failed on the GPU with {} ({})", asserts ? "an assert in" : "the work of",
                                   work(culprit.named->work), problem.error.name.text(), problem.error.code);
    finding_.evidence = asserts ? "the kernel stopped itself; the assert's text is in the program's output"
                                : "the work is certain, but the error gives no address";
  }
  finding_.relate("reported", fmt::format("by {}", api()), finding_.site.stack);
  relate_culprit(culprit, problem.in_flight);
}

void FindingWriter::write(const GpuFault& problem) {
  if (problem.cause) {
    std::tie(finding_.message, finding_.evidence) = words_for(*problem.cause);
  } else {
    const auto [page, evidence] = explain(problem);
    finding_.message =
        "the GPU faulted" + (finding_.address ? " at " + address() : "") + (page.empty() ? "" : ", ") + page;
    finding_.evidence = evidence;
  }
  if (!problem.logged_kernel.empty()) finding_.message += ", in " + demangle(problem.logged_kernel);
  if (const auto& input = problem.culprit.unwritten; input && !problem.use && finding_.blame == Verdict::kApplication)
    finding_.evidence +=
        fmt::format("; {} is {} that nothing had written", argument_text(*input), block_text(*input->memory));
  if (const auto& source = problem.null_source) {
    finding_.relate("null-source",
                    fmt::format("the last allocation to give null was a {} of {}", source->site.api.text(),
                                size_text(source->size)),
                    source->site.stack);
  }
  if (const auto& set = problem.access_set)
    finding_.relate("access", fmt::format("set by {}", set->api.text()), set->stack);
  if (const auto& tensor = problem.tensor)
    finding_.relate("tensor", place_text(*finding_.address, *tensor), tensor->alloc.stack, tensor->range.size);
  relate_owners(problem.earlier_owners);
  // Only a fault from a log has a place, which is its line.
  if (finding_.site.stack != StackId{}) finding_.relate("reported", "in the log", finding_.site.stack);
  relate_culprit(problem.culprit, problem.in_flight);
}

std::pair<std::string, std::string> FindingWriter::explain(const GpuFault& fault) const {
  using enum GpuFault::Explanation;
  const auto live = [&] { return place() + " that is live"; };
  const auto dead = [&] { return fmt::format("{} {} by {}", place(), freed(fault.age), fault.freed_by.text()); };
  const std::string culprit = fault.use ? work(*fault.use) : "";
  switch (fault.explanation) {
    case kNoAddress:
      if (fault.address_is_cut)
        return {"at an address that is cut off in the log", "with the whole line, the address may be explained"};
      return {"at an address that is not given", "without an address, nothing ties the fault to a block"};
    case kNothingSeen:
      return {"", "no allocation was seen, so nothing says what the address was"};
    case kNullPointer:
      return {"through a null pointer", finding_.blame == Verdict::kApplication
                                            ? "a kernel followed a null pointer"
                                            : "a kernel followed a null pointer, or its code is for another GPU"};

    case kReleasedByRuntime:
      return {live(), "the runtime released the block's memory, which the program had not freed"};
    case kRegisteredMemory:
      return {
          live(),
          "registered memory can have another address on the GPU; kernels need the one from hipHostGetDevicePointer"};
    case kOtherDeviceBusy:
      return {live(), "another device was running, and may have reached the block without peer access"};
    case kValidBlock:
      return {live(), "the calls that made the block were valid, and the page should be mapped read-write"};

    case kValidMapping:
      return {place() + " that is mapped read-write", "every call was valid and the page was mapped read-write"};
    case kNoAccess:
      return {place() + " with no access", "the program never gave the device access to the mapping"};
    case kWriteToReadOnly:
      return {place() + " that is read-only", "the GPU wrote to a read-only mapping"};
    case kReadOnly:
      return {place() + " that is readable",
              "the mapping is read-only, and the fault does not say that it was a write"};

    case kSubmittedAfterFree:
      return {dead(),
              culprit + " was submitted after the free" +
                  (fault.use->suspect ? ", with a stale word among its arguments that points into the block" : "")};
    case kOtherRuntime:
      return {dead(), culprit +
                          " was submitted before the free, but through another copy of the runtime, which the "
                          "free does not wait for"};
    case kFreeSkipsStream:
      return {dead(), fmt::format("{} may still have been running, and {} does not wait for that stream",
                                  work_on_stream(*fault.use), fault.freed_by.text())};
    case kFreeShouldHaveWaited:
      return {dead(), culprit + " was submitted before the free, which should have waited for it"};
    case kTwoRuntimes:
      return {dead(), "two runtimes are loaded, and a free through one does not wait for the other's kernels"};
    case kNoArgumentsSeen:
      return {dead(),
              "no kernel's arguments were seen, so the access may have been submitted before or after the free"};
    case kStoredPointer:
      return {dead(),
              "no call names the block after its free, so a kernel reached it through a stored pointer or a bad index"};

    case kPastArgument:
    case kBeforeArgument:
      return {fmt::format("{}, which is {}", distance_text(*fault.argument->memory), argument_text(*fault.argument)),
              fmt::format("{} was given that {}, and likely {}", culprit,
                          finding_.memory == MemoryKind::kTensor ? "tensor" : "block",
                          fault.explanation == kPastArgument ? "overran it" : "used a negative index")};
    case kHostPointer:
      return {fmt::format("in host memory that was never registered: {} is {}", argument_text(*fault.argument),
                          hex(fault.argument->access.address)),
              "without XNACK, a GPU reaches only host memory from hipHostMalloc, hipMallocManaged or hipHostRegister"};
    case kNeedsDevicePointer:
      return {fmt::format("{}, which is {}", place(), argument_text(*fault.argument)),
              "the kernel was given the host's address of registered memory; it needs the one from "
              "hipHostGetDevicePointer"};
    case kWildArgument:
      return {
          fmt::format("where {} points, and no allocation that hipsentry saw has been", argument_text(*fault.argument)),
          "the kernel was given a pointer to no memory"};
    case kPageableSide:
      return {"in the ordinary host memory that " + culprit + " was given",
              "the copy was valid; the runtime pins such memory for the GPU, and has failed to keep it so"};
    case kUnmappedPageableSide:
      return {"in the host buffer that " + culprit + " was given, where the process has no memory",
              "the buffer was too short, or was freed before the copy had finished"};

    case kStoredHostPointer:
      return {fmt::format("in host memory that was never registered; the nearest pointer is {}, and this is {}",
                          argument_text(*fault.argument), distance_text(*fault.argument->memory)),
              culprit + " followed a stored host pointer, or used an index far out of range"};
    case kNeverMapped:
      return {size_text(*finding_.offset) + " into a reservation, where nothing is mapped",
              "the program never mapped the page"};
    case kLiveInDriver:
      return {live() + " at the driver's level", "the driver had not been asked to release the page"};
    case kFreedInDriver:
      return {fmt::format("{} {} at the driver's level", place(), freed(fault.age)),
              "the memory was allocated below HIP, so the calls that used it were not seen"};
    case kOverrun:
      return {live(), fault.use ? culprit + " was given that block, and likely overran it"
                                : "a kernel likely overran the block"};
    case kWrappedIndex:
      return {fmt::format(
                  "2^32 elements of {} below a place {}", count_text(fault.element_size, "byte"),
                  place_text(finding_.address->page() + (fault.element_size << 32), *finding_.block, *finding_.memory)),
              fmt::format("a 32-bit index in {} likely overflowed{}", culprit,
                          fault.argument ? fmt::format(", on argument {}", fault.argument->access.argument + 1) : "")};
    case kUnknownAddress:
      break;
  }
  return {"which no allocation that hipsentry saw has ever covered",
          "the address is unknown: a wild pointer, an index far out of range, or the driver or firmware"};
}

}  // namespace hipsentry
