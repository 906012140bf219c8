#include "tools/repro/shrink.h"

#include <fmt/format.h>

#include <set>

#include "tracer/base/bad_input.h"
#include "tracer/report/wording.h"

namespace hipsentry {
namespace {

using Calls = std::vector<TracedCall>;

/// Calls that make nothing which a later one needs.
template <class E>
constexpr bool kIsRepeatable = kIsAnyOf<E, Fill, Copy, Launch, EventRecord, StreamWait, Sync, Callback>;
constexpr size_t kMostRepeatable = 2000;

/// Says which records concern the focus, and cuts them down to it.
struct Slicer {
  const Finding& finding;
  Range focus;
  bool trim_ranges;

  bool keep(Record& record) const {
    const bool culprit = record.site.seq == finding.site.seq;
    const auto touches = [&](Address address, uint64_t size) {
      return culprit || focus.overlaps({address, std::max<uint64_t>(size, 1)});
    };
    const auto clip = [&](Address& address, uint64_t& size) {
      if (!trim_ranges || !focus.overlaps({address, size})) return touches(address, size);
      const Address end = std::min(address + size, focus.end());
      address = std::max(address, focus.address);
      size = end - address;
      return true;
    };
    // A kernel stands in for a graph. It shows a dead tensor only while no other has the memory.
    const auto* tensor = std::get_if<TensorAlloc>(&record.event);
    if (tensor != nullptr && finding.kind == Kind::kUseAfterFree && finding.memory == MemoryKind::kTensor &&
        (record.site.stack != finding.alloc || tensor->address != focus.address))
      return false;
    if (culprit && std::holds_alternative<GraphLaunch>(record.event)) {
      record.event = Launch{.stream = std::get<GraphLaunch>(record.event).stream, .args = {{0, *finding.address}}};
    }
    return std::visit(
        Overloaded{[&](Alloc& alloc) { return touches(alloc.address, alloc.size); },
                   [&](Fill& fill) { return clip(fill.dst.address, fill.dst.size); },
                   [&](Copy& copy) {
                     if (copy.dst && !focus.overlaps(copy.dst->range())) copy.dst.reset();
                     if (copy.src && !focus.overlaps(copy.src->range())) copy.src.reset();
                     return (copy.dst && clip(copy.dst->address, copy.dst->size)) ||
                            (copy.src && clip(copy.src->address, copy.src->size));
                   },
                   [&](Launch& launch) {
                     std::erase_if(launch.args, [&](const Argument& one) {
                       return !focus.contains(one.address) || (one.in == Passing::kWord && !finding.unsure);
                     });
                     for (Argument& one : launch.args) one.in.reset();  // The stand-in declares its pointer.
                     return !launch.args.empty();
                   },
                   [&](VmmAccess& access) { return clip(access.address, access.size); },
                   [&](VmmUnmap& unmap) { return clip(unmap.address, unmap.size); },
                   [&](VmmRelease&) { return finding.kind == Kind::kVmmMisuse; },
                   [&]<class E>(E& event) {
                     if constexpr (kIsAnyOf<E, TensorAlloc, VmmReserve, VmmMap, VmmFree>)
                       return touches(event.address, event.size);
                     if constexpr (kIsAnyOf<E, Free, TensorFree>) return touches(event.address, 1);
                     return kIsAnyOf<E, StreamCreate, VmmCreate, DeviceReset, PeerAccess> ||
                            (kIsAnyOf<E, EventRecord, StreamWait, Sync, Callback> &&
                             (finding.kind == Kind::kStreamRace || finding.kind == Kind::kDeferredRelease));
                   }},
        record.event);
  }
};

/// Keeps the latest repeatable calls, and the latest blocks and tensors that have come and gone.
void drop_old_calls(Calls& calls) {
  constexpr size_t kMostFrees = 500;
  size_t repeatable = 0;
  size_t frees = 0;
  std::set<std::pair<bool, Address>> never_freed;  // Whether it is a tensor, and where.
  const auto is_old = [&]<class E>(const E& event) {
    constexpr bool kIsTensor = kIsAnyOf<E, TensorAlloc, TensorFree>;
    if constexpr (kIsAnyOf<E, Free, TensorFree>) {
      if (++frees > kMostFrees) never_freed.emplace(kIsTensor, event.address);
      return frees > kMostFrees;
    }
    if constexpr (kIsAnyOf<E, Alloc, TensorAlloc>) return never_freed.erase({kIsTensor, event.address}) > 0;
    return kIsRepeatable<E> && ++repeatable > kMostRepeatable;
  };
  Calls kept;
  for (auto call = calls.rbegin(); call != calls.rend(); ++call) {
    if (!std::visit(is_old, call->record.event)) kept.push_back(std::move(*call));
  }
  calls.assign(kept.rbegin(), kept.rend());
}

/// Drops the streams and physical allocations that no call uses, and all but the latest of the repeatable calls.
void drop_bystanders(Calls& calls, size_t most_repeatable) {
  std::set<Handle> wanted;
  Calls kept;
  size_t repeatable = 0;
  for (auto call = calls.rbegin(); call != calls.rend(); ++call) {
    const bool needed = std::visit(
        [&]<class E>(const E& event) {
          if constexpr (std::is_same_v<E, StreamCreate>) return wanted.erase(event.stream) > 0;
          if constexpr (std::is_same_v<E, VmmCreate>) return wanted.erase(event.handle) > 0;
          if (kIsRepeatable<E> && ++repeatable > most_repeatable) return false;
          if constexpr (requires { event.stream; })
            wanted.insert(std::optional<Handle>(event.stream).value_or(kNullStream));
          if constexpr (requires { event.handle; })
            wanted.insert(std::optional<Handle>(event.handle).value_or(kNullStream));
          return true;
        },
        call->record.event);
    if (needed) kept.push_back(std::move(*call));
  }
  calls.assign(kept.rbegin(), kept.rend());
}

/// How many errors the calls have, if they show the finding.
std::optional<ptrdiff_t> errors_beside(const Calls& calls, const Finding& wanted) {
  const Dictionary dictionary;
  Checker checker(dictionary, put_into_words);
  uint64_t seq = 0;
  for (const TracedCall& call : calls) {
    ++seq;
    checker.check(
        {{seq, 0, call.record.site.api, StackId{static_cast<uint32_t>(seq)}}, call.record.caller, call.record.event});
    const std::optional<Error> error = call.error && call.error->cause != Cause::kRefused ? call.error : std::nullopt;
    if (awaits_return(call.record.event)) checker.check({{seq + 1}, call.record.caller, Return{seq++, error}});
  }
  const auto size_of = [](const Finding& finding) { return finding.block.value_or(Range{}).size; };
  const auto& found = checker.findings().all();
  const auto is_error = [](const Finding& one) { return one.severity() == Severity::kError; };
  const auto same = [&](const Finding& one) {
    return one.kind == wanted.kind && one.site.api == wanted.site.api && size_of(one) == size_of(wanted) &&
           one.offset == wanted.offset && (one.free == StackId{}) == (wanted.free == StackId{});
  };
  if (std::none_of(found.begin(), found.end(), same) || script_of(calls).unresolved > 0) return std::nullopt;
  return std::count_if(found.begin(), found.end(), is_error);
}

/// Tries to do without ever smaller runs of calls, until no single one can go. Dropping a call must not make a new
/// error.
void minimise(Calls& calls, const Finding& finding) {
  ptrdiff_t errors = errors_beside(calls, finding).value_or(PTRDIFF_MAX);
  for (size_t run = calls.size() / 2, before = SIZE_MAX; run > 1 || (run == 1 && calls.size() < before);
       run = std::max<size_t>(run / 2, 1)) {
    before = run == 1 ? calls.size() : SIZE_MAX;
    for (size_t start = 0; start < calls.size();) {
      Calls without = calls;
      without.erase(without.begin() + static_cast<ptrdiff_t>(start),
                    without.begin() + static_cast<ptrdiff_t>(std::min(start + run, calls.size())));
      if (const auto left = errors_beside(without, finding); left && *left <= errors) {
        errors = *left;
        calls = std::move(without);
      } else {
        start += run;
      }
    }
  }
}

}  // namespace

Script shrink(const Trace& trace, const Finding& finding) {
  const bool fault = finding.kind == Kind::kGpuFault;
  const bool in_the_calls = !fault && finding.kind != Kind::kDeferredRelease;
  const bool mapping = finding.kind == Kind::kVmmNoAccess || finding.kind == Kind::kVmmUnmapped || fault;
  // A race may be between two tensors that only overlap.
  const std::optional<Range> memory =
      finding.kind == Kind::kStreamRace && finding.segment ? finding.segment : finding.block;
  const Range focus = memory.value_or(Range{finding.address.value_or(Address{}), 1});
  const Slicer slicer{finding, focus, mapping};
  // The event after the finding's own is its result.
  Calls calls = read_calls(
      trace, finding.site.seq + 1,
      [&](Record& record) { return record.site.seq <= finding.site.seq && slicer.keep(record); }, drop_old_calls);
  drop_old_calls(calls);
  if (fault && finding.blame != Verdict::kRuntime && finding.address)
    calls.push_back({{.site = finding.site, .event = Launch{.args = {{0, *finding.address}}}}});
  drop_bystanders(calls, in_the_calls ? kMostRepeatable : fault ? 1 : 8);
  if (in_the_calls) minimise(calls, finding);
  Script script = script_of(calls);
  if (in_the_calls ? !errors_beside(calls, finding) : !finding.block || script.unresolved > 0) {
    throw BadInput(
        fmt::format("this {} cannot be shown by the memory calls that are in the trace", name_of(finding.kind)));
  }
  return script;
}

}  // namespace hipsentry
