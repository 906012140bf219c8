// What the checks report.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tracer/events/dictionary.h"
#include "tracer/events/events.h"

namespace hipsentry {

/// Errors first, then warnings, then notes.
enum class Kind : uint8_t {
  kDoubleFree,
  kInvalidFree,
  kUseAfterFree,
  kOutOfBounds,
  kNullAccess,
  kVmmUnmapped,
  kVmmNoAccess,
  kVmmMisuse,
  kStreamRace,
  kWrongDevice,
  kCaptureViolation,
  kGpuFault,
  kWrongTarget,
  kZeroSizeAlloc,
  kOutOfMemory,
  kDeferredRelease,
  kMixedRuntimes,
  kHang,
  kUninitialisedRead,
  kNullFree,
  kApiError,
  kLeak,
  kKnownBug,
};
constexpr auto enum_names(Kind /*kind*/) {
  return names("double-free", "invalid-free", "use-after-free", "out-of-bounds", "null-access", "vmm-unmapped",
               "vmm-no-access", "vmm-misuse", "stream-race", "wrong-device", "capture-violation", "gpu-fault",
               "wrong-target", "zero-size-alloc", "out-of-memory", "deferred-release", "mixed-runtimes", "hang",
               "uninitialised-read", "null-free", "api-error", "leak", "known-bug");
}

enum class Severity : uint8_t { kError, kWarning, kNote };
constexpr auto enum_names(Severity /*severity*/) { return names("error", "warning", "note"); }

constexpr Severity severity_of(Kind kind) {
  if (kind < Kind::kZeroSizeAlloc) return Severity::kError;
  return kind < Kind::kNullFree ? Severity::kWarning : Severity::kNote;
}

/// Whose bug an error is. Where several errors disagree, the earlier value wins.
enum class Verdict : uint8_t { kApplication, kRuntime, kUnknown, kClean, kNotAttached };
constexpr auto enum_names(Verdict /*verdict*/) {
  return names("application", "runtime", "unknown", "clean", "not-attached");
}

/// A further fact about a finding, such as an earlier owner of the address or a kernel in flight.
struct Related {
  std::string role;
  std::string text;
  StackId stack{};
  std::optional<uint64_t> bytes;
  HIPSENTRY_FIELDS(("role", role), ("text", text), ("stack", stack), ("bytes", bytes))
};

struct Problem;

/// Its message, evidence and related facts are made from `problem` and the other fields. A trace stores that text.
struct Finding {
  /// The key of the finding that stands for all further call sites, once a kind has had too many.
  static constexpr uint64_t kAllOtherSites = UINT64_MAX;
  /// An unsure finding's key differs in this bit, so that it never stands for an error.
  static constexpr uint64_t kUnsureBit = uint64_t{1} << 40;

  Kind kind = Kind::kApiError;
  uint64_t key = 0;  ///< With the kind, tells findings apart. Usually the call's stack.
  Site site;
  std::shared_ptr<const Problem> problem;  ///< Null in a finding that was read from a trace.
  std::string message;
  Verdict blame = Verdict::kApplication;  ///< Counts for errors and known bugs only.
  std::string evidence;                   ///< Why that blame.
  std::optional<Address> address;
  std::optional<Range> block;
  std::optional<MemoryKind> memory;  ///< Of `block`, unless that is a reservation.
  std::optional<Range> segment;      ///< The block around `block`, where that is a tensor.
  std::optional<uint64_t> offset;
  StackId use{};
  StackId free{};
  StackId alloc{};
  std::vector<Related> related;
  bool unsure = false;  ///< It is a warning, though its kind is an error.
  uint64_t count = 1;   ///< Last, because the findings file updates it in place.

  Severity severity() const { return unsure ? Severity::kWarning : severity_of(kind); }
  bool stands_for_other_sites() const { return (key | kUnsureBit) == kAllOtherSites; }

  /// Whether --fail-on's list names it. A severity includes the graver ones, and an empty list means errors.
  bool is_named_in(const std::vector<std::string>& list) const {
    const auto has = [&](std::string_view name) { return std::find(list.begin(), list.end(), name) != list.end(); };
    return has(name_of(kind)) || has("note") || (severity() <= Severity::kWarning && has("warning")) ||
           (severity() == Severity::kError && (list.empty() || has("error")));
  }

  void relate(std::string role, std::string text, StackId stack = {}, std::optional<uint64_t> bytes = {}) {
    related.push_back({std::move(role), std::move(text), stack, bytes});
  }

  /// The stacks that the finding names. Some may be none.
  std::vector<StackId> stacks() const {
    std::vector<StackId> all = {use, free, alloc};
    for (const Related& fact : related) all.push_back(fact.stack);
    return all;
  }

  HIPSENTRY_LINE("finding", ("kind", kind), ("key", key), ("site", site), ("message", message), ("blame", blame),
                 ("evidence", evidence), ("address", address), ("block", block), ("memory", memory),
                 ("segment", segment), ("offset", offset), ("use", use), ("free", free), ("alloc", alloc),
                 ("related", related), ("unsure", unsure), ("count", count))
};

/// Makes a finding's text from its fields.
using Wording = void (*)(Finding& finding, const Dictionary& dictionary);

}  // namespace hipsentry
