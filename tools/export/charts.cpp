#include "tools/export/charts.h"

#include <fmt/format.h>

#include "tools/analysis/replaying.h"
#include "tracer/base/text.h"
#include "tracer/report/phrases.h"

namespace hipsentry {
namespace {

constexpr double kLeft = 130;
constexpr double kWidth = 760;
constexpr double kTop = 12;
constexpr double kHeight = 150;

double share(double part, double whole) { return whole > 0 ? std::clamp(part / whole, 0.0, 1.0) : 0; }

std::string figure(std::string_view label, std::string_view shapes, std::string_view top, std::string_view bottom,
                   std::string_view left, std::string_view right) {
  return fmt::format(
      R"(<svg viewBox="0 0 900 190" role="img" aria-label="{}"><rect class="plot" x="130" y="12" width="760" height="150"/>{})"
      R"(<text x="124" y="22" text-anchor="end">{}</text><text x="124" y="162" text-anchor="end">{}</text>)"
      R"(<text x="130" y="180">{}</text><text x="890" y="180" text-anchor="end">{}</text></svg>)",
      label, shapes, top, bottom, left, right);
}

}  // namespace

std::string escaped(std::string_view text) {
  std::string safe;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find('\n', start), text.size());
    for (const char letter : printable(text.substr(start, end - start))) {
      safe += std::string_view("&<>\"'").find(letter) != std::string_view::npos ? fmt::format("&#{};", int{letter})
                                                                                : std::string(1, letter);
    }
    if (end < text.size()) safe += '\n';
    start = end + 1;
  }
  return safe;
}

std::string memory_chart(const ProcessReport& process) {
  // Each column keeps its highest level, so that no peak is lost however long the trace is.
  constexpr size_t kColumns = 380;
  std::vector<uint64_t> highest;
  Replay replay(process.replay->trace);
  const int64_t end = process.model().summary.last.time;
  std::optional<int64_t> start;
  uint64_t level = 0;
  run_replay(
      replay, {.observe = [&](const Record& record) {
        if (!start) start = record.site.time;
        const auto column = static_cast<size_t>(
            share(static_cast<double>(record.site.time - *start), static_cast<double>(end - *start)) * (kColumns - 1));
        highest.resize(std::max(highest.size(), column + 1), level);
        level = 0;
        for (const Device& device : replay.checker.model().summary.devices)
          level += device.used.now + device.redirected.now;
        highest.back() = std::max(highest.back(), level);
      }});
  const uint64_t peak = highest.empty() ? 0 : *std::max_element(highest.begin(), highest.end());
  if (peak == 0) return "";
  std::string path = fmt::format("M{} {}", kLeft, kTop + kHeight);
  for (const uint64_t bytes : highest)
    path +=
        fmt::format("V{:.1f}h{}", kTop + kHeight * (1 - share(static_cast<double>(bytes), static_cast<double>(peak))),
                    kWidth / kColumns);
  return figure("Memory over time", fmt::format(R"(<path class="live" d="{}V{}Z"/>)", path, kTop + kHeight),
                size_text(peak), "0", duration_text(*start), duration_text(end));
}

std::string flame_graph(const MemoryReport& memory) {
  constexpr double kFullWidth = 900;
  constexpr size_t kRow = 20;
  constexpr double kLetter = 7.3;
  std::map<std::vector<std::string>, uint64_t> boxes;  // In this order, a caller comes just before all that it calls.
  for (const MemoryReport::Branch& branch : memory.branches) {
    for (auto end = branch.frames.begin(); end != branch.frames.end();)
      boxes[{branch.frames.begin(), ++end}] += branch.bytes;
  }
  std::string shapes;
  std::vector<double> next_x = {0};
  size_t rows = 0;
  for (const auto& [path, bytes] : boxes) {
    const size_t row = path.size() - 1;
    const double x = next_x[row];
    const double width = kFullWidth * share(static_cast<double>(bytes), static_cast<double>(memory.peak.held));
    next_x.resize(row + 1);
    next_x[row] += width;
    next_x.push_back(x);
    rows = std::max(rows, row + 1);
    const std::string label = fmt::format("{}, {}", path.back(), size_text(bytes));
    const auto letters = static_cast<size_t>(width / kLetter);
    shapes += fmt::format(
        R"(<g><title>{}</title><rect class="live flame" x="{:.1f}" y="{}" width="{:.1f}" height="{}"/><text x="{:.1f}" y="{}">{}</text></g>)",
        escaped(label), x, row * kRow, width, kRow - 1, x + 3, row * kRow + 14,
        letters > 6 ? escaped(abbreviate(label, letters - 3)) : "");
  }
  return rows == 0
             ? ""
             : fmt::format(R"(<svg viewBox="0 0 900 {}" role="img" aria-label="Flame graph of the peak">{}</svg>)",
                           rows * kRow, shapes);
}

std::string address_chart(const ProcessReport& process, const Finding& finding) {
  struct Life {
    Block block;
    std::optional<uint64_t> free;
  };
  const Model& model = process.model();
  const Address address = *finding.address;
  const uint64_t reach =
      std::clamp<uint64_t>(finding.block.value_or(Range{}).size, 2 * kPageSize, uint64_t{1} << 44) * 3;
  const Range window{address - reach, 2 * reach};
  std::vector<Life> lives;
  const auto add = [&](const Block& block, std::optional<uint64_t> free) {
    if (block.range.overlaps(window) && block.alloc.seq <= finding.site.seq) lives.push_back({block, free});
  };
  const auto add_all = [&](const auto& table) {
    for (const FreedBlock& freed : table.history()) add(freed.block, freed.free.seq);
    for (const Block& block : table.live()) add(block, std::nullopt);
  };
  add_all(model.blocks);
  add_all(model.mappings);
  add_all(model.tensors);
  if (lives.empty()) return "";

  // The axis counts events: a free and a stale use are often microseconds apart in a run of minutes.
  uint64_t first = finding.site.seq;
  for (const Life& life : lives) first = std::min(first, life.block.alloc.seq);
  const auto x_of = [&](uint64_t seq) {
    return kLeft +
           kWidth * 0.97 * share(static_cast<double>(seq - first), static_cast<double>(finding.site.seq - first));
  };
  const auto y_of = [&](Address at) {
    return kTop + kHeight * (1 - share(static_cast<double>(std::max(at, window.address) - window.address),
                                       static_cast<double>(window.size)));
  };
  std::string shapes;
  for (const Life& life : lives) {
    const bool freed = life.free && *life.free <= finding.site.seq;
    const double x = x_of(life.block.alloc.seq);
    const double y = y_of(life.block.range.end());
    shapes += fmt::format(
        R"(<rect class="{}" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"><title>{} at {}</title></rect>)",
        freed ? "freed" : "live", x, y, std::max(freed ? x_of(*life.free) - x : kLeft + kWidth - x, 1.0),
        std::max(y_of(life.block.range.address) - y, 1.0), block_text(life.block), hex(life.block.range.address));
  }
  shapes += fmt::format(
      R"(<path class="guide" d="M130 {0:.1f}h760"/><circle cx="{1:.1f}" cy="{0:.1f}" r="5"/><text x="124" y="{2:.1f}" text-anchor="end">{3}</text>)",
      y_of(address), x_of(finding.site.seq), y_of(address) + 4, hex(address));
  return figure("Blocks around the address", shapes, hex(window.end()), hex(window.address),
                fmt::format("event {}", first), fmt::format("event {}", finding.site.seq));
}

}  // namespace hipsentry
