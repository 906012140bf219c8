// Tells the checker a story of calls, one line each.
#pragma once

#include "tests/support/process.h"
#include "tracer/checks/checker.h"
#include "tracer/report/wording.h"

namespace hipsentry::test {

constexpr uint64_t kMiB = 1 << 20;

/// The start of the nth of some well-spaced blocks.
constexpr Address block_at(uint64_t index) { return {0x7f0000000000 + index * 64 * kMiB}; }

class Story {
 public:
  explicit Story(size_t history = kDefaultHistory) : checker(dictionary, put_into_words, history) {}

  /// Each call is a call site of its own. Returns the kinds of the errors that it raised.
  Words call(Event event, const std::optional<Error>& error = {}) {
    const bool returns = awaits_return(event) || error;
    Words errors = begin(std::move(event));
    return returns ? errors + begin(Return{seq, error}) : errors;
  }

  /// The same, for a call that has not returned yet.
  Words begin(Event event) {
    ++seq;
    const StackId from = stack.value_or(StackId{static_cast<uint32_t>(seq % 61 + 1)});
    const Record record{
        {seq, static_cast<int64_t>(seq) * 1000 + delay, Name(tag_of(event)), from}, caller, std::move(event)};
    if (before_check) before_check(record);
    Words errors;
    for (const auto& raised : checker.check(record)) {
      const Finding& finding = checker.findings().all()[raised.index];
      if (finding.severity() == Severity::kError) errors.emplace_back(name_of(finding.kind));
    }
    return errors;
  }

  Words launch(const std::vector<Address>& pointers, Handle stream = kNullStream) {
    Launch launch{.kernel = KernelId{1}, .stream = stream};
    for (const Address pointer : pointers) launch.args.push_back({static_cast<uint32_t>(launch.args.size()), pointer});
    return call(launch);
  }

  const Finding& last() const { return checker.findings().all().back(); }

  Dictionary dictionary;
  Checker checker;
  Caller caller{.tid = 1};
  uint64_t seq = 0;
  int64_t delay = 0;             ///< Calls come a microsecond apart, and this many nanoseconds later.
  std::optional<StackId> stack;  ///< While it is set, every call comes from there.
  std::function<void(const Record&)> before_check;
};

}  // namespace hipsentry::test
