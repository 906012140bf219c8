#include "tools/import/log_lines.h"

#include <fmt/format.h>

#include <filesystem>
#include <utility>

#include "tools/import/line_order.h"
#include "tools/import/log_text.h"
#include "tools/import/speaker.h"
#include "tools/import/text_encoding.h"
#include "tools/import/unwrap.h"
#include "tools/progress.h"
#include "tracer/base/bad_input.h"
#include "tracer/base/text.h"
#include "tracer/read/line_reader.h"

namespace hipsentry {
namespace {

/// Lines are repaired in batches of about this many bytes.
constexpr size_t kBatch = 8 << 20;

/// Puts a line feed behind each carriage return, so that a progress bar is not one endless line. A return that had one
/// already is then followed by an empty line.
ByteSource with_returns_ending_lines(ByteSource bytes) {
  return [bytes = std::move(bytes)](char* buffer, size_t size) {
    std::string read(size / 2, '\0');
    read.resize(bytes(read.data(), read.size()));
    char* end = buffer;
    for (const char byte : read) {
      *end++ = byte;
      if (byte == '\r') *end++ = '\n';
    }
    return static_cast<size_t>(end - buffer);
  };
}

/// Where the words before `message` begin to be a launcher's prefix.
size_t start_of_prefix(std::string_view text, size_t earliest, size_t message) {
  constexpr size_t kLongestPrefix = 120;
  for (size_t at = std::max(earliest, message - std::min(message, kLongestPrefix)); at < message; ++at) {
    if (text[at - 1] == ' ' && prefix_of(text.substr(at, message - at)).length == message - at) return at;
  }
  return message;
}

/// For lines that a paste has joined, or that two processes wrote at once.
void add_messages_of(const LogLine& line, std::vector<LogLine>& all) {
  const std::string_view text = line.text;
  size_t start = 0;
  for (size_t message = find_message(text); message != std::string_view::npos;) {
    const size_t next = find_message(text, message + 1);
    if (next == std::string_view::npos) break;
    const size_t end = start_of_prefix(text, message + 1, next);
    all.push_back({cleaned(text.substr(start, end - start)), line.number});
    start = end;
    message = next;
  }
  if (start < text.size()) all.push_back({line.text.substr(start), line.number, line.is_cut});
}

class BatchReader {
 public:
  BatchReader(const std::string& path, const std::function<void(const LogLine&)>& visit) : path_(path), visit_(visit) {}

  void read() {
    LineReader lines(path_, [](ByteSource bytes) { return with_returns_ending_lines(as_utf8(std::move(bytes))); });
    std::error_code unknown;
    Progress progress("importing", path_ == "-" ? UINT64_MAX / 100 : std::filesystem::file_size(path_, unknown));
    uint64_t reported = 0;
    for (number = 1; const auto text = lines.next();) {
      progress.advance(lines.consumed() - std::exchange(reported, lines.consumed()));
      add(*text, lines.terminated());
      if (bytes_ >= kBatch) flush_all_but_last_message();
    }
    // Only in a file with no line feed does a carriage return count as a line.
    for (size_t i = 0; number == 1 && is_first_batch_ && i < batch_.size(); ++i)
      batch_[i] = {std::move(batch_[i].text), i + 1};
    flush(std::move(batch_), true);
  }

  uint64_t number = 0;

 private:
  void add(std::string_view text, bool is_terminated) {
    const bool is_overwritten = text.ends_with('\r');
    if (is_overwritten) text.remove_suffix(1);
    if (text.empty() && !is_overwritten && !batch_.empty() && batch_.back().is_overwritten) {
      batch_.back().is_overwritten = false;
    } else if (!is_overwritten || !after(text, "%|") || find_message(text) != std::string_view::npos) {
      batch_.push_back({std::string(text), number, false, is_overwritten});
      bytes_ += text.size() + sizeof(LogLine);
    }
    if (!is_overwritten && is_terminated) ++number;
  }

  /// That message may go on in lines that have not been read yet.
  void flush_all_but_last_message() {
    constexpr size_t kLongestMessage = 64;
    const auto has_message = [](const LogLine& line) { return find_message(line.text) != std::string_view::npos; };
    const auto limit = batch_.rbegin() + static_cast<ptrdiff_t>(std::min(batch_.size() - 1, kLongestMessage));
    const auto last = std::find_if(batch_.rbegin(), limit, has_message);
    std::vector<LogLine> rest(last == limit ? batch_.end() : last.base() - 1, batch_.end());
    batch_.resize(batch_.size() - rest.size());
    flush(std::exchange(batch_, std::move(rest)), false);
    bytes_ = 0;
  }

  void flush(std::vector<LogLine> raw, bool is_last) {
    std::vector<LogLine> lines;
    for (const LogLine& line : unwrapped(std::move(raw))) add_messages_of(line, lines);
    if (std::exchange(is_first_batch_, false) && is_newest_first(lines)) {
      if (!is_last) {
        throw BadInput(fmt::format("the log has its newest line first, and is over {}; turn it round with tac",
                                   size_text(kBatch)));
      }
      std::reverse(lines.begin(), lines.end());
    }
    const uint64_t reached = number;
    for (const LogLine& line : lines) {
      number = line.number;
      visit_(line);
    }
    number = reached;
  }

  const std::string& path_;
  const std::function<void(const LogLine&)>& visit_;
  std::vector<LogLine> batch_;
  size_t bytes_ = 0;
  bool is_first_batch_ = true;
};

}  // namespace

void read_log_lines(const std::string& path, const std::string& name,
                    const std::function<void(const LogLine&)>& visit) {
  BatchReader reader(path, visit);
  try {
    reader.read();
  } catch (const BadInput& problem) {
    throw BadInput(
        fmt::format("{}{}: {}", name, reader.number > 0 ? fmt::format(":{}", reader.number) : "", problem.what()));
  }
}

}  // namespace hipsentry
