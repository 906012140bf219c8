// One process's findings. Each is kept once for its kind and key, and then counted.
#pragma once

#include <deque>
#include <map>

#include "tracer/finding.h"

namespace hipsentry {

class FindingLog {
 public:
  struct Raised {
    size_t index;
    bool fresh;
  };

  /// Counts one occurrence. Returns the finding if it is new, for the caller to describe, and otherwise null.
  Finding* raise(Kind kind, uint64_t key, const Site& site);

  /// What has been raised since `begin_event`.
  const std::vector<Raised>& raised() const { return raised_; }
  void begin_event() { raised_.clear(); }

  const std::deque<Finding>& all() const { return findings_; }
  Finding& at(size_t index) { return findings_[index]; }
  Finding* find(Kind kind, uint64_t key);
  void restore(Finding finding);

 private:
  std::deque<Finding> findings_;
  std::map<std::pair<Kind, uint64_t>, size_t> index_;
  std::map<Kind, size_t> per_kind_;
  std::vector<Raised> raised_;
};

}  // namespace hipsentry
