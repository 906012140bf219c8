// Everything that happened to one page of one process.
#pragma once

#include <deque>

#include "tracer/read/trace_reader.h"

namespace hipsentry {

class History {
 public:
  struct Entry {
    Site site;
    std::string_view event;
    std::string text;
    std::optional<Range> range;
    uint64_t count = 1;  ///< Repeated uses from one call site are one entry.
    bool is_use = false;
  };

  History(Replay& replay, Address address) : replay_(replay), address_(address), page_{address.page(), kPageSize} {}

  /// Call for each record, after the checker has seen it.
  void observe(const Record& record);

  const std::deque<Entry>& entries() const { return entries_; }
  uint64_t dropped() const { return dropped_; }

  struct Status {
    std::string_view state;  ///< "live", "freed", "past-end", "reserved" or "unknown".
    std::string text;
    std::optional<Range> block;
  };
  /// What the address is at the end of the trace.
  Status status() const;

 private:
  void start_from_checkpoint(const Record& first);
  void add(Entry entry);
  void own(const Site& site, std::string_view event, const Block& block);
  void use(const Record& record, std::string text, Range range);
  bool concerns(Range range) const;

  Replay& replay_;
  Address address_;
  Range page_;
  std::vector<Range> owners_;  ///< The latest blocks that have covered the page.
  std::deque<Entry> entries_;
  uint64_t dropped_ = 0;
  bool started_ = false;
};

}  // namespace hipsentry
