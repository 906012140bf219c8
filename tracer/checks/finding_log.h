// One process's findings. Each is kept once for its kind and key, and then counted.
#pragma once

#include <deque>
#include <map>

#include "tracer/checks/finding.h"

namespace hipsentry {

class FindingLog {
 public:
  struct Raised {
    size_t index;
    bool fresh;
  };

  FindingLog(const Dictionary& dictionary, Wording wording) : dictionary_(dictionary), wording_(wording) {}

  /// Counts one occurrence. Returns the finding if it is new, for the caller to describe, and otherwise null.
  Finding* raise(Kind kind, uint64_t key, const Site& site, bool unsure = false);
  /// Gives a new finding its problem, and with that its text.
  void describe(Finding& finding, Problem&& problem) const;

  /// What has been raised since `begin_event`.
  const std::vector<Raised>& raised() const { return raised_; }
  bool has_raised(Kind kind, Severity at_least) const;
  void begin_event() { raised_.clear(); }

  const std::deque<Finding>& all() const { return findings_; }
  Finding& at(size_t index) { return findings_[index]; }
  Finding* find(Kind kind, uint64_t key);
  void restore(Finding finding);
  void clear();

 private:
  const Dictionary& dictionary_;
  Wording wording_;
  std::deque<Finding> findings_;
  std::map<std::pair<Kind, uint64_t>, size_t> index_;
  std::map<std::pair<Kind, bool>, size_t> per_kind_;  ///< The unsure ones are counted apart.
  std::vector<Raised> raised_;
};

}  // namespace hipsentry
