// The labelled regions that threads have entered before the process's first GPU call, when there is no trace yet.
#pragma once

#include <algorithm>
#include <utility>

#include "shim/record/recorder.h"
#include "tracer/base/text.h"

namespace hipsentry {

/// Null gives the label that ends a region.
inline Label label_of(const char* text) {
  constexpr size_t kLongestLabel = 200;
  return text != nullptr ? Label{abbreviate(text, kLongestLabel)} : Label{};
}

/// Not thread-safe.
class EarlyLabels {
 public:
  /// A label without text ends the thread's innermost region.
  void note(uint32_t tid, Label label) {
    const auto is_own = [&](const auto& one) { return one.first == tid; };
    if (label.text) {
      open_.emplace_back(tid, std::move(label));
    } else if (const auto innermost = std::find_if(open_.rbegin(), open_.rend(), is_own); innermost != open_.rend()) {
      open_.erase(std::next(innermost).base());
    }
  }

  void hand_to(Recorder& recorder) {
    for (auto& [tid, label] : std::exchange(open_, {})) {
      Origin origin{.caller = {.tid = tid}, .stack = StackId{}};
      recorder.record(origin, std::move(label));
    }
  }

 private:
  std::vector<std::pair<uint32_t, Label>> open_;
};

}  // namespace hipsentry
