#include "tracer/report/finding_text.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "tracer/base/text.h"

namespace hipsentry {
namespace {

constexpr size_t kFramesOfMainStacks = 6;
constexpr size_t kFramesOfRelatedStacks = 2;
constexpr size_t kLabelWidth = 14;

/// Rows of a label, a function and a place, with the places in one column.
class Rows {
 public:
  Rows(const Dictionary& dictionary, const TextStyle& style) : dictionary_(dictionary), style_(style) {}

  void add_text(std::string label, std::string_view text) { rows_.push_back({std::move(label), printable(text), ""}); }

  void add_stack(std::string label, StackId stack, size_t most) {
    std::vector<Place> places = places_of(dictionary_, stack);
    if (!style_.full_stacks) places = folded(std::move(places), most);
    for (const Place& place : places) {
      rows_.push_back({std::exchange(label, ""), printable(place.short_function()), printable(place.where())});
      width_ = std::max(width_, rows_.back().text.size());
      const bool shows_source = style_.source_line && most == kFramesOfMainStacks && &place == &places.front();
      if (const std::string line = shows_source ? style_.source_line(place.source) : ""; !line.empty())
        add_text("", "| " + line);
    }
  }

  std::string text() const {
    std::string all;
    for (const Row& row : rows_) {
      all += fmt::format("  {:<{}}  {}", row.label, kLabelWidth, row.text);
      if (!row.place.empty()) all += std::string(width_ + 2 - row.text.size(), ' ') + row.place;
      all += '\n';
    }
    return all;
  }

 private:
  struct Row {
    std::string label;
    std::string text;
    std::string place;
  };

  const Dictionary& dictionary_;
  const TextStyle& style_;
  std::vector<Row> rows_;
  size_t width_ = 0;
};

bool is_about_mappings(const Finding& finding) {
  return finding.memory == MemoryKind::kMapping || finding.kind == Kind::kVmmUnmapped;
}

bool names_a_use(Kind kind) {
  return kind == Kind::kUseAfterFree || kind == Kind::kOutOfBounds || kind == Kind::kNullAccess ||
         kind == Kind::kGpuFault || kind == Kind::kVmmUnmapped || kind == Kind::kVmmNoAccess ||
         kind == Kind::kStreamRace || kind == Kind::kWrongDevice || kind == Kind::kUninitialisedRead;
}

}  // namespace

std::string finding_text(const Finding& finding, const Dictionary& dictionary, std::string_view who,
                         const TextStyle& style) {
  const std::string_view api = finding.site.api.text();
  const std::string heading = fmt::format(
      "hipsentry [{}] {}{}{}\n  {}\n", printable(who),
      coloured(fmt::format("{}: {}", name_of(finding.severity()), name_of(finding.kind)), finding.severity(), style),
      api.empty() ? "" : " in " + printable(api),
      finding.count > 1 && finding.kind != Kind::kLeak ? fmt::format(" ({} times)", finding.count) : "",
      printable(finding.message));

  Rows rows(dictionary, style);
  const bool mapping = is_about_mappings(finding);
  const size_t most = finding.severity() == Severity::kNote ? kFramesOfRelatedStacks : kFramesOfMainStacks;
  rows.add_stack(names_a_use(finding.kind) ? "used here" : "called here", finding.use, most);
  rows.add_stack(mapping ? "unmapped here" : "freed here", finding.free, most);
  if (finding.alloc != finding.use) rows.add_stack(mapping ? "mapped here" : "allocated here", finding.alloc, most);
  if (!finding.evidence.empty()) rows.add_text("why", finding.evidence);
  for (const Related& fact : finding.related) {
    std::string label = printable(fact.role);
    std::replace(label.begin(), label.end(), '-', ' ');
    rows.add_text(label, fact.text);
    if (fact.stack != finding.use) rows.add_stack("", fact.stack, kFramesOfRelatedStacks);
  }
  return heading + rows.text();
}

std::string stack_text(const Dictionary& dictionary, StackId stack, size_t most_frames, const TextStyle& style) {
  Rows rows(dictionary, style);
  rows.add_stack("", stack, most_frames);
  return rows.text();
}

std::string coloured(std::string_view text, Severity severity, const TextStyle& style) {
  constexpr auto kRedYellowCyan = names("31", "33", "36");
  return style.colour ? fmt::format("\x1b[1;{}m{}\x1b[0m", kRedYellowCyan.at(static_cast<size_t>(severity)), text)
                      : std::string(text);
}

bool wants_colour(int descriptor) {
  const char* refusal = std::getenv("NO_COLOR");
  const char* terminal = std::getenv("TERM");
  return (refusal == nullptr || *refusal == '\0') && (terminal == nullptr || std::string_view(terminal) != "dumb") &&
         isatty(descriptor) != 0;
}

std::string process_text(std::optional<int32_t> rank, uint32_t restart, uint32_t pid) {
  if (!rank) return fmt::format("pid {}", pid);
  return restart == 0 ? fmt::format("rank {}", *rank) : fmt::format("rank {}, restart {}", *rank, restart);
}

}  // namespace hipsentry
