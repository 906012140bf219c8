#include "tracer/write/trace_writer.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <system_error>
#include <utility>

namespace hipsentry {
namespace {

// The size limit is shared among at least this many files, one of them the findings file.
constexpr size_t kFewestFiles = 8;
constexpr size_t kLargestFile = size_t{32} << 20;
constexpr int kCountWidth = 20;
constexpr int kLongestErrno = 999;
constexpr std::string_view kLongestEnd = R"(,"stopped":true,"write_error":999})";

void make_folders(const std::string& folder) {
  for (size_t slash = folder.find('/', 1); slash != std::string::npos; slash = folder.find('/', slash + 1)) {
    mkdir(folder.substr(0, slash).c_str(), 0777);
  }
  mkdir(folder.c_str(), 0700);  // If this fails, so does the first file, with the better message.
}

}  // namespace

size_t history_for(uint64_t max_trace) {
  constexpr uint64_t kBytesPerRememberedBlock = 16 << 10;
  return std::min<uint64_t>(kDefaultHistory, max_trace / kBytesPerRememberedBlock);
}

TraceWriter::TraceWriter(const std::string& folder, Header header, uint64_t max_trace, const Dictionary& dictionary,
                         Checker& checker, Complaint complain, std::function<void(BackgroundTask)> delegate)
    : stem_(folder + "/" + header.process),
      header_(std::move(header)),
      file_capacity_(std::min(max_trace / kFewestFiles / kPageSize * kPageSize, kLargestFile)),
      most_segments_(max_trace / file_capacity_ - 1),
      dictionary_(dictionary),
      checker_(checker),
      complain_(std::move(complain)),
      delegate_(std::move(delegate)) {
  make_folders(folder);
  try {
    // This file goes first, so that it has its first pages even if the disk fills up later.
    Header longest = header_;
    longest.stopped = true;
    longest.write_error = kLongestErrno;
    findings_.emplace(stem_ + ".findings.jsonl", file_capacity_, longest, dictionary_);
    header_end_offset_ = findings_->file().size() - kLongestEnd.size() - 1;
    rewrite_header_end();
    rotate();
  } catch (const std::system_error& problem) {
    note_failure(problem);
    segment_.reset();
  }
}

void TraceWriter::note_failure(const std::system_error& problem) {
  if (write_error_ != 0) return;
  write_error_ = std::clamp(problem.code().value(), 1, kLongestErrno);
  try {
    rewrite_header_end();
  } catch (const std::system_error&) {
    // A file that is not mapped needs a descriptor for this too.
  }
  complain_(problem.what());
}

/// It allocates nothing.
void TraceWriter::rewrite_header_end() {
  std::array<char, kLongestEnd.size()> text{};
  text.fill(' ');
  char* end = text.data();
  if (is_stopped_) end = fmt::format_to(end, R"(,"stopped":true)");
  if (write_error_ != 0) fmt::format_to(end, R"(,"write_error":{})", write_error_);
  text.back() = '}';
  if (findings_) findings_->file().overwrite(header_end_offset_, {text.data(), text.size()});
}

template <class Action>
void TraceWriter::guarded(std::optional<TraceFile>& file, Action action) {
  if (!file) return;
  try {
    action();
  } catch (const std::system_error& problem) {
    note_failure(problem);
    file.reset();
  }
}

void TraceWriter::write(const Site& site, const Caller& caller, const Event& event) {
  guarded(segment_, [&] {
    if (may_end_early_ && !checker_.model().streams.has_accesses()) rotate();
    segment_->draft(site, caller, event);
    size_t length = segment_->flush();
    if (length == 0) {
      rotate();
      length = write_line(site, caller, event);
    }
    event_bytes_ += length;
    may_end_early_ = is_good_moment_for_checkpoint(site, event);
  });
}

/// A checkpoint holds the program up for milliseconds, and is shortest after a wait, with no unfinished work to save.
/// But a program whose waits are long keeps the GPU's queue full, which hides a checkpoint at any other moment.
bool TraceWriter::is_good_moment_for_checkpoint(const Site& site, const Event& event) {
  constexpr std::chrono::nanoseconds kLongWait = std::chrono::milliseconds(10);
  const bool nearly_full = !segment_->file().fits(file_capacity_ / 16);
  return nearly_full && std::holds_alternative<Return>(event) &&
         site.time - checker_.model().summary.last.time < kLongWait.count();
}

/// Goes on in a new segment if this one is full. Returns the line's length.
template <class... Parts>
size_t TraceWriter::write_line(const Parts&... parts) {
  for (bool fresh = false;; fresh = true) {
    segment_->draft(parts...);
    if (const size_t length = segment_->flush()) return length;
    if (fresh) throw std::system_error(EFBIG, std::generic_category(), "a line is too long for --max-trace");
    open_segment(false);
  }
}

void TraceWriter::rotate() {
  // A large model is saved less often, so that checkpoints never take more room than events.
  const bool checkpoint = event_bytes_ >= checkpoint_bytes_;
  open_segment(checkpoint);
  if (!checkpoint) return;
  event_bytes_ = 0;
  checkpoint_bytes_ = 0;
  if (checker_.model().summary.last.seq == 0) return;
  auto save = [&](const auto& line) { checkpoint_bytes_ += write_line(line); };
  checker_.model().save(save);
  for (const Finding& finding : checker_.findings().all()) save(finding);
}

void TraceWriter::open_segment(bool checkpoint) {
  if (segment_) segment_->file().trim();
  if (segment_ && delegate_) closed_ = segment_->file().space();
  if (segment_paths_.size() >= most_segments_) {
    unlink(segment_paths_.front().c_str());
    segment_paths_.pop_front();
  }
  Header header = header_;
  header.segment = next_segment_;
  header.checkpoint = checkpoint;
  segment_paths_.push_back(fmt::format("{}.{:06}.jsonl", stem_, next_segment_++));
  segment_.emplace(segment_paths_.back(), file_capacity_, header, dictionary_);
  if (!delegate_) return;
  // Deleting a large segment takes milliseconds. So the background thread deletes the oldest one ahead of time, once
  // the open one is nearly full.
  const bool large = file_capacity_ >= 16 * FileSpace::kLargestStep;
  const std::string displaced = large && segment_paths_.size() >= most_segments_ ? segment_paths_.front() : "";
  segment_->file().on_growth = [this, displaced] {
    delegate_([space = segment_->file().space(), closed = std::move(closed_), displaced] {
      if (space->claim_ahead() && !displaced.empty()) unlink(displaced.c_str());
    });
  };
}

void TraceWriter::write_findings() {
  guarded(findings_, [&] {
    for (const FindingLog::Raised& raised : checker_.findings().raised()) {
      Finding& finding = checker_.findings().at(raised.index);
      if (raised.fresh) {
        // The count is last on the line. It is written at full width once, and then in place with blanks after it.
        const uint64_t count = std::exchange(finding.count, UINT64_MAX);
        Encoder& draft = findings_->draft(finding);
        finding.count = count;
        draft.overwrite_end(fmt::format("{:<{}}}}\n", count, kCountWidth));
        if (findings_->flush() == 0)
          throw std::system_error(EFBIG, std::generic_category(), "the findings exceed --max-trace");
        count_offsets_.resize(raised.index + 1);
        count_offsets_[raised.index] = findings_->file().size() - kCountWidth - 2;
      } else {
        findings_->file().overwrite(count_offsets_[raised.index], fmt::to_string(finding.count));
      }
    }
  });
}

void TraceWriter::write_symbols(FrameId id) {
  guarded(findings_, [&] { findings_->redefine(id); });
}

void TraceWriter::mark_stopped() {
  is_stopped_ = true;
  rewrite_header_end();
}

void TraceWriter::trim() {
  guarded(segment_, [&] { segment_->file().trim(); });
  guarded(findings_, [&] { findings_->file().trim(); });
}

std::function<void()> TraceWriter::sync_task() {
  const size_t count = std::min<size_t>(next_segment_ - synced_segments_, segment_paths_.size());
  std::vector<std::string> paths(segment_paths_.end() - static_cast<ptrdiff_t>(count), segment_paths_.end());
  if (next_segment_ > 0) synced_segments_ = next_segment_ - 1;
  if (segment_) paths.pop_back();
  if (findings_) paths.push_back(findings_->file().space()->path());
  paths.push_back(stem_.substr(0, stem_.rfind('/')) + "/.");
  return [paths = std::move(paths), open = segment_ ? segment_->file().space() : nullptr,
          size = segment_ ? segment_->file().size() : 0] {
    if (open) open->sync(size);
    for (const std::string& path : paths) sync_file(path);
  };
}

}  // namespace hipsentry
