// What the checks report.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tracer/values.h"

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
  kZeroSizeAlloc,
  kOutOfMemory,
  kDeferredRelease,
  kMixedRuntimes,
  kHang,
  kNullFree,
  kApiError,
  kLeak,
};
constexpr auto enum_names(Kind /*kind*/) {
  return names("double-free", "invalid-free", "use-after-free", "out-of-bounds", "null-access", "vmm-unmapped",
               "vmm-no-access", "vmm-misuse", "stream-race", "wrong-device", "capture-violation", "gpu-fault",
               "zero-size-alloc", "out-of-memory", "deferred-release", "mixed-runtimes", "hang", "null-free",
               "api-error", "leak");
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
  HIPSENTRY_FIELDS(role, text, stack, bytes)
};

struct Finding {
  Kind kind = Kind::kApiError;
  uint64_t key = 0;  ///< With the kind, tells findings apart. Usually the call's stack.
  Site site;
  std::string message;
  Verdict blame = Verdict::kApplication;  ///< Counts for errors only.
  std::string evidence;                   ///< Why that blame.
  std::optional<Address> address;
  std::optional<Range> block;
  std::optional<Range> segment;  ///< The block around `block`, where that is a tensor.
  std::optional<uint64_t> offset;
  StackId use{};
  StackId free{};
  StackId alloc{};
  std::vector<Related> related;
  uint64_t count = 1;  ///< Last, because the findings file updates it in place.

  Severity severity() const { return severity_of(kind); }

  void relate(std::string role, std::string text, StackId stack = {}, std::optional<uint64_t> bytes = {}) {
    related.push_back({std::move(role), std::move(text), stack, bytes});
  }

  /// The stacks that the finding names. Some may be none.
  std::vector<StackId> stacks() const {
    std::vector<StackId> all = {use, free, alloc};
    for (const Related& fact : related) all.push_back(fact.stack);
    return all;
  }

  HIPSENTRY_LINE("finding", kind, key, site, message, blame, evidence, address, block, segment, offset, use, free,
                 alloc, related, count)
};

}  // namespace hipsentry
