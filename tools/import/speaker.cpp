#include "tools/import/speaker.h"

#include "tools/import/log_text.h"
#include "tracer/base/text.h"
#include "tracer/system/small_files.h"

namespace hipsentry {
namespace {

std::optional<int32_t> small_number(std::string_view text) {
  constexpr size_t kMostDigits = 7;
  return is_number(text) && text.size() <= kMostDigits ? std::optional(static_cast<int32_t>(*leading_number(text)))
                                                       : std::nullopt;
}

/// The first HH:MM:SS in the text.
std::optional<double> time_of_day_in(std::string_view text) {
  for (size_t at = text.find(':', 2); at != std::string_view::npos && at + 6 <= text.size();
       at = text.find(':', at + 1)) {
    const auto hours = small_number(text.substr(at - 2, 2));
    const auto minutes = small_number(text.substr(at + 1, 2));
    const auto seconds = leading_real(text.substr(at + 4));
    if (hours && minutes && seconds && text[at + 3] == ':') return (*hours * 60 + *minutes) * 60 + *seconds;
  }
  return std::nullopt;
}

/// Each `take` function reads one kind of prefix from the start of `rest_`, and says whether it was there.
class PrefixReader {
 public:
  explicit PrefixReader(std::string_view line) : rest_(line) {
    constexpr int kMostPrefixes = 8;
    for (int count = 0; count < kMostPrefixes && !rest_.empty(); ++count) {
      if (!(take_quote() || take_task() || take_brackets() || take_actor() || take_date() || take_service())) break;
    }
    prefix.length = line.size() - rest_.size();
  }

  Prefix prefix;

 private:
  bool skip(size_t length) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(' ', length), rest_.size()));
    return true;
  }

  bool take_quote() { return rest_.starts_with('>') && skip(1); }

  /// "3: ".
  bool take_task() {
    const std::string_view word = first_word(rest_);
    const auto number = word.ends_with(':') ? small_number(word.substr(0, word.size() - 1)) : std::nullopt;
    if (!number || prefix.speaker.task) return false;
    prefix.speaker.task = number;
    return skip(word.size());
  }

  /// "[rank3]:", "[1,3]<stderr>:", "[3]", "[pod/name/container]", "[ 12.5]", "[2026-01-01 10:00:00 DP0 TP3]".
  bool take_brackets() {
    const size_t close = rest_.starts_with('[') ? rest_.find(']') : std::string_view::npos;
    if (close == std::string_view::npos) return false;
    const std::string_view inside = *after(rest_.substr(0, close), "[");
    Speaker& speaker = prefix.speaker;
    size_t end = close + 1;
    if (inside.starts_with("rank") || inside.starts_with("default")) {
      // "default" has the rank on its node, which a global one may follow.
      speaker.rank = small_number(inside.substr(inside.starts_with("rank") ? 4 : 7));
    } else if (rest_.substr(end).starts_with("<std")) {
      speaker.task = small_number(inside.substr(inside.rfind(',') + 1));
      end += std::string_view("<stdout>").size();
    } else if (is_number(inside)) {
      speaker.task = small_number(inside);
    } else if (inside.starts_with("pod/")) {
      speaker.label += inside;
    } else if (const auto time = time_of_day_in(inside)) {
      prefix.time = time;
    } else if (inside.find_first_not_of("0123456789.") == std::string_view::npos) {
      prefix.time = leading_real(inside);
    } else {
      return false;
    }
    return skip(end < rest_.size() && rest_[end] == ':' && !is_runtime_line(rest_.substr(end)) ? end + 1 : end);
  }

  /// "(Worker pid=123, ip=10.0.0.2)".
  bool take_actor() {
    const size_t close = rest_.starts_with('(') ? rest_.find(')') : std::string_view::npos;
    const auto pid = close != std::string_view::npos ? decimal_after(rest_.substr(0, close), "pid=") : std::nullopt;
    if (!pid) return false;
    prefix.speaker.pid = static_cast<uint32_t>(*pid);
    prefix.speaker.label += after(rest_.substr(0, close), "ip=").value_or("");
    return skip(close + 1);
  }

  /// "Dec 26 06:30:00" or "2026-12-26T06:30:00Z", and then perhaps "host unit[123]:".
  bool take_date() {
    constexpr auto kMonths =
        names("Jan ", "Feb ", "Mar ", "Apr ", "May ", "Jun ", "Jul ", "Aug ", "Sep ", "Oct ", "Nov ", "Dec ");
    constexpr size_t kLongestDate = 24;
    const bool is_iso = rest_.size() > 4 && is_number(rest_.substr(0, 4)) && rest_[4] == '-';
    const auto time =
        is_iso || starts_with_any(rest_, kMonths) ? time_of_day_in(rest_.substr(0, kLongestDate + 8)) : std::nullopt;
    if (!time) return false;
    prefix.time = time;
    skip(rest_.find(' ', rest_.find(':')));
    const std::string_view host = first_word(rest_);
    const std::string_view unit = first_word(after(rest_, " ").value_or(""));
    if (unit.ends_with("]:")) prefix.speaker.label.append(host).append(" ").append(unit.substr(0, unit.size() - 1));
    return (unit != "kernel:" && !unit.ends_with("]:")) || skip(host.size() + 1 + unit.size());
  }

  /// "trainer-1 | ".
  bool take_service() {
    const std::string_view word = first_word(rest_);
    if (word.empty() || std::isalpha(static_cast<unsigned char>(word[0])) == 0 ||
        first_word(after(rest_, " ").value_or("")) != "|")
      return false;
    prefix.speaker.label += word;
    return skip(word.size() + 2);
  }

  std::string_view rest_;
};

}  // namespace

bool Speaker::may_be(const Speaker& other) const {
  return (!rank || !other.rank || rank == other.rank) && (!task || !other.task || task == other.task) &&
         (pid == 0 || other.pid == 0 || pid == other.pid) &&
         (label.empty() || other.label.empty() || label == other.label);
}

void Speaker::learn_from(const Speaker& other) {
  if (!rank) rank = other.rank;
  if (!task) task = other.task;
  if (pid == 0) pid = other.pid;
  if (label.empty()) label = other.label;
}

Prefix prefix_of(std::string_view line) { return PrefixReader(line).prefix; }

Speaker speaker_of(std::string_view line) {
  Speaker speaker = prefix_of(line).speaker;
  if (const auto rank = decimal_after(line, "[rank"); rank && !speaker.rank && *rank <= INT32_MAX)
    speaker.rank = static_cast<int32_t>(*rank);
  const auto pid = after(line, "[pid:") ? decimal_after(line, "[pid:")
                   : after(line, ": [") ? decimal_after(line, " us:")
                                        : std::nullopt;
  if (pid) speaker.pid = static_cast<uint32_t>(*pid);
  return speaker;
}

}  // namespace hipsentry
