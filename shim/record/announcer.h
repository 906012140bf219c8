// Prints findings while the program runs, and knows which of them the user has suppressed.
#pragma once

#include <functional>

#include "shim/stacks/live_symbols.h"
#include "tracer/checks/finding_log.h"
#include "tracer/events/header.h"

namespace hipsentry {

/// A rule can name a function or a file, so whether a finding is suppressed is not known until its stacks have been
/// symbolized. That takes a while, and is done with no lock held by the thread that first raised it.
class Announcer {
 public:
  enum class Decision : uint8_t { kPending, kShown, kSuppressed };

  /// `store_symbols` is called under the CallLock, for each frame that has been given its file and line.
  Announcer(const FindingLog& findings, Dictionary& dictionary, std::vector<Suppression> suppressions,
            std::function<void(FrameId)> store_symbols)
      : findings_(findings),
        dictionary_(dictionary),
        suppressions_(std::move(suppressions)),
        store_symbols_(std::move(store_symbols)) {}

  const std::vector<Suppression>& suppressions() const { return suppressions_; }

  /// Call under the CallLock. A finding is named by its index in the log.
  Decision decision_on(size_t finding) const;

  /// By its decision or, if there is none yet, by the frames that have names so far. Call under the CallLock.
  bool is_shown(size_t finding) const;

  /// Decides on a new finding. Unless it is suppressed or a note, prints it and returns that text. Call with no lock
  /// held.
  std::optional<std::string> announce(size_t finding);

  /// Those that are not suppressed, a line each. Call under the CallLock.
  std::string list_as_json(bool with_notes, const std::vector<std::string>& fail_on) const;

  /// For a forked child, which starts with no findings.
  void start_child() { announced_.clear(); }

 private:
  const FindingLog& findings_;
  Dictionary& dictionary_;
  const std::vector<Suppression> suppressions_;
  std::function<void(FrameId)> store_symbols_;
  LiveSymbolizer symbolizer_;
  struct Announced {
    Decision decision = Decision::kPending;
    std::string text;  ///< Without colours.
  };
  std::vector<Announced> announced_;
};

}  // namespace hipsentry
