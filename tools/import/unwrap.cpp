#include "tools/import/unwrap.h"

#include <algorithm>
#include <set>

#include "tools/import/fault_lines.h"
#include "tools/import/log_text.h"
#include "tools/import/speaker.h"
#include "tools/import/trouble_lines.h"
#include "tracer/base/text.h"

namespace hipsentry {
namespace {

size_t width_of(std::string_view raw) {
  const auto starts_character = [](char byte) { return (static_cast<unsigned char>(byte) & 0xc0) != 0x80; };
  return static_cast<size_t>(std::count_if(raw.begin(), raw.end(), starts_character));
}

/// Whether a cleaned line begins a message and certainly lacks its end.
bool is_unfinished(std::string_view line) {
  if (after(line, "out of memory. Tried")) return !contains_any(line, names("unallocated", "reserved in total"));
  if (const auto rest = after(line, "in page starting at"))
    return digits_of_final_address(*rest).value_or(kAddressDigits) < kAddressDigits;
  if (after(line, "Callback: Queue")) return !after(line, "ode: 0x");
  const std::string_view text = line.substr(std::min(find_message(line), line.size()));
  if (starts_with_any(text, names("Memory access fault", "Memory critical error")))
    return !after(after(text, "Reason:").value_or(""), ".");
  if (text.starts_with("HW Exception")) return !contains_any(text, names("Hang", "ECC", "Unknown"));
  if (starts_with_any(text, names("Allocated ", "Freeing memory")))
    return text.ends_with(" at") || text.ends_with(" bytes");
  if (!is_runtime_line(text)) return false;
  const auto is_open = [&](char open, char close) {
    return std::count(text.begin(), text.end(), open) > std::count(text.begin(), text.end(), close);
  };
  const std::string_view said = after(text, " us:").value_or("");
  const bool has_only_ids = said.ends_with(']') && said.find(']') == said.size() - 1 && said.find('[') < 12;
  return said.empty() || has_only_ids || is_open('(', ')') || is_open('[', ']') || said.ends_with("Returned") ||
         said.ends_with("ShaderName :");
}

/// How much can be read from a cleaned line.
int worth_of(const LogLine& line) {
  int worth = is_unfinished(line.text) ? -2 : 0;
  if (contains_any(line.text, names("page fault (src_id", "in page starting at address 0x",
                                    "PROTECTION_FAULT_STATUS:0x", "NCCL WARN Missing \"iommu=pt\""))) {
    ++worth;
  } else if (const std::optional<Fault> fault = read_fault_line(line.text)) {
    worth += fault->address_is_cut ? 1 : 2;
  } else if (const std::optional<AllocatorFull> full = read_out_of_memory_line(line.text)) {
    for (const auto& figure : {full->size, full->free, full->total, full->cap, full->allocated, full->cached})
      worth += figure ? 1 : 0;
    ++worth;
  } else if (const std::optional<Trouble> trouble = read_trouble_line(line.text)) {
    worth += after(trouble->text, "invalid device function") ? 2 : 1;
  }
  return worth;
}

bool starts_message(std::string_view line) { return find_message(line) == prefix_of(line).length; }

/// A Markdown quote or an indented block has this in front of every line, wrapped or not.
void remove_common_margin(std::vector<LogLine>& lines) {
  size_t margin = SIZE_MAX;
  for (const LogLine& line : lines) margin = std::min(margin, line.text.find_first_not_of("> "));
  for (LogLine& line : lines) line.text.erase(0, margin);
}

class Unwrapper {
 public:
  explicit Unwrapper(std::vector<LogLine> lines) : raw_(std::move(lines)) {
    remove_common_margin(raw_);
    for (const LogLine& line : raw_) {
      const std::string& clean = clean_.emplace_back(cleaned(line.text));
      const size_t width = line.is_overwritten ? 0 : width_of(line.text);
      if (is_unfinished(clean)) unfinished_widths_.push_back(width);
      if (find_message(clean) != std::string_view::npos) widest_message_ = std::max(widest_message_, width);
      widest_ = std::max(widest_, width);
    }
  }

  /// Tries each way in which the lines may have been wrapped, and keeps the one after which the most can be read.
  std::vector<LogLine> result() {
    constexpr size_t kLongPaste = 2000;
    std::vector<LogLine> best = joined(Wrap::kNone);
    if (unfinished_widths_.empty() && raw_.size() > kLongPaste) return best;
    int64_t best_worth = worth_of_all(best);
    // A paste may have wider lines around the log.
    for (const size_t width : std::set{widest_, widest_message_}) {
      width_ = width;
      for (const Wrap wrap : {Wrap::kAtColumn, Wrap::kAtWord}) {
        std::vector<LogLine> lines = joined(wrap);
        const int64_t worth = worth_of_all(lines);
        if (worth <= best_worth) continue;
        best = std::move(lines);
        best_worth = worth;
      }
    }
    width_ = std::max(widest_message_, unfinished_widths_.empty() ? widest_ : 0);
    return seems_cut(best) ? joined(Wrap::kCut) : best;
  }

 private:
  enum class Wrap : uint8_t { kNone, kAtColumn, kAtWord, kCut };

  static int64_t worth_of_all(const std::vector<LogLine>& lines) {
    int64_t sum = 0;
    for (const LogLine& line : lines) sum += worth_of(line);
    return sum;
  }

  /// Full lines that no joining has finished. Or lines that end in a usual terminal's last column: two, or one with a
  /// pager's mark.
  bool seems_cut(const std::vector<LogLine>& best) const {
    size_t evidence = 0;
    for (const LogLine& line : raw_)
      evidence += width_of(line.text) != width_ ? 0U : line.text.ends_with('>') ? 2U : 1U;
    if ((width_ == 80 || width_ == 120) && evidence >= 2 && best.size() == raw_.size()) return true;
    const auto is_full = [&](size_t width) { return width + 1 >= width_; };
    const auto left =
        std::count_if(best.begin(), best.end(), [](const LogLine& line) { return is_unfinished(line.text); });
    return std::all_of(unfinished_widths_.begin(), unfinished_widths_.end(), is_full) &&
           2 * static_cast<size_t>(left) > unfinished_widths_.size();
  }

  std::vector<LogLine> joined(Wrap wrap) const {
    constexpr size_t kMostPieces = 64;
    std::vector<LogLine> lines;
    for (size_t first = 0, last = 0; first < raw_.size(); first = ++last) {
      std::string text = raw_[first].text;
      for (; last + 1 < raw_.size() && last - first < kMostPieces && append_next(wrap, text, last); ++last) {
      }
      LogLine& line = lines.emplace_back(LogLine{last == first ? clean_[first] : cleaned(text), raw_[first].number});
      line.is_cut = (wrap == Wrap::kCut && width_of(text) + 1 >= width_) || line.text.ends_with("\xe2\x80\xa6");
      if (line.is_cut && digits_of_final_address(line.text) != kAddressDigits)
        line.text.resize(std::min(line.text.rfind(' '), line.text.size()));
    }
    return lines;
  }

  /// `text` ends with the line `index`. False if the next line is no part of it.
  bool append_next(Wrap wrap, std::string& text, size_t index) const {
    const std::string& next = clean_[index + 1];
    if (wrap == Wrap::kNone || wrap == Wrap::kCut || raw_[index].is_overwritten || starts_message(next)) return false;
    const size_t width = width_of(raw_[index].text);
    if (wrap == Wrap::kAtColumn) {
      // A blank at the end of a full line is often lost.
      if (width > width_ || width + 1 < width_) return false;
      const bool ends_word = width < width_ || digits_of_final_address(text) == kAddressDigits;
      text.append(ends_word ? " " : "").append(raw_[index + 1].text);
      return true;
    }
    const Prefix prefix = prefix_of(next);
    const bool did_not_fit = width <= width_ && width + 1 + first_word(next).size() >= width_;
    const std::string so_far = cleaned(text);
    const bool lacks_end = is_unfinished(so_far);
    if (next.empty() || !(lacks_end || (did_not_fit && prefix.length == 0))) return false;
    const Prefix first_prefix = prefix_of(so_far);
    const bool repeats_prefix = first_prefix.length > 0 && prefix.speaker.may_be(first_prefix.speaker);
    text.append(" ").append(next, repeats_prefix ? prefix.length : 0);
    return true;
  }

  std::vector<LogLine> raw_;
  std::vector<std::string> clean_;
  std::vector<size_t> unfinished_widths_;
  size_t widest_ = 0;
  size_t widest_message_ = 0;
  size_t width_ = 0;  ///< The one that is being tried.
};

}  // namespace

std::vector<LogLine> unwrapped(std::vector<LogLine> lines) { return Unwrapper(std::move(lines)).result(); }

}  // namespace hipsentry
