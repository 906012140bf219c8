#include "tools/import/tracebacks.h"

#include "tools/import/log_text.h"
#include "tracer/base/text.h"

namespace hipsentry {
namespace {

/// `File "train.py", line 21, in step`.
std::optional<Source> python_line_in(std::string_view line) {
  constexpr size_t kLongestPath = 1024;
  const std::string_view rest = after(line, "File \"").value_or("");
  const size_t end = rest.find("\", line ");
  const auto number = decimal_after(rest, "\", line ");
  if (!number) return std::nullopt;
  return Source{quote(first_word(after(rest.substr(end), " in ").value_or(""))),
                abbreviate(std::string(rest.substr(0, end)), kLongestPath), static_cast<uint32_t>(*number)};
}

}  // namespace

void Tracebacks::read(std::string_view line, const Speaker& speaker) {
  constexpr size_t kMostLines = 128;
  constexpr size_t kMostSpeakers = 1024;
  const std::optional<Source> source = python_line_in(line);
  if (dying_ == speaker) {
    if (!source) dying_.reset();
    if (source && fatal_.size() < kMostLines) fatal_.push_back(*source);
  } else if (contains_any(line, names("Current thread 0x", "Stack (most recent call first)"))) {
    if (fatal_.empty()) dying_ = speaker;
  } else if (after(line, "Traceback (most recent call last)")) {
    if (open_.size() < kMostSpeakers) open_[speaker].clear();
  } else if (const auto open = open_.find(speaker); open != open_.end() && source) {
    open->second.insert(open->second.begin(), *source);
    open->second.resize(std::min(open->second.size(), kMostLines));
  } else if (open != open_.end() && contains_any(line, names("Error: ", "Exception: "))) {
    open_.erase(open);  // That was some other exception.
  }
}

PythonLines Tracebacks::take(const Speaker& speaker) {
  auto open = open_.extract(speaker);
  return open ? std::move(open.mapped()) : PythonLines{};
}

}  // namespace hipsentry
