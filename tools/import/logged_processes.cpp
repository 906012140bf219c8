#include "tools/import/logged_processes.h"

#include <fmt/format.h>

#include <chrono>
#include <utility>

#include "tools/import/log_text.h"
#include "tracer/base/bad_input.h"
#include "tracer/base/text.h"

namespace hipsentry {

std::unique_ptr<LoggedProcess> LoggedProcesses::new_process() {
  constexpr size_t kMostProcesses = 1024;
  if (made_ == kMostProcesses) throw BadInput(fmt::format("the logs are from more than {} processes", kMostProcesses));
  const auto stamp = static_cast<uint32_t>(std::chrono::system_clock::now().time_since_epoch().count());
  return std::make_unique<LoggedProcess>(folder_, Header{.process = fmt::format("log{:04}.{:08x}", made_++, stamp),
                                                         .writer = "hipsentry " HIPSENTRY_VERSION,
                                                         .history = kDefaultHistory,
                                                         .logs = logs_});
}

LoggedProcesses::Entry& LoggedProcesses::entry_for(const LineSource& source, bool is_call) {
  const Speaker& speaker = source.speaker;
  // Calls in two files are two processes', unless their lines say otherwise.
  const auto fits = [&](const Entry& entry) {
    const bool is_named =
        speaker.pid != 0 ? speaker.pid == entry.speaker.pid : speaker.rank && speaker.rank == entry.speaker.rank;
    const bool is_in_file =
        entry.file.empty() || entry.file == source.place.file || (!is_call && !has_calls_in(source.place.file));
    return entry.speaker.may_be(speaker) && (is_in_file || is_named);
  };
  if (entries_.empty() || !fits(entries_[current_]))
    current_ = static_cast<size_t>(std::find_if(entries_.begin(), entries_.end(), fits) - entries_.begin());
  if (current_ == entries_.size()) entries_.push_back({.process = new_process()});
  Entry& entry = entries_[current_];
  entry.speaker.learn_from(speaker);
  if (is_call) entry.file = source.place.file;
  Header& header = entry.process->header();
  header.pid = entry.speaker.pid != 0 ? entry.speaker.pid
                                      : static_cast<uint32_t>(decimal_after(entry.speaker.label, "[").value_or(0));
  header.rank = entry.speaker.rank ? entry.speaker.rank : entry.speaker.task;
  if (const auto rank = header.rank ? std::nullopt : decimal_after(base_name(entry.file), "rank"))
    header.rank = static_cast<int32_t>(*rank & INT32_MAX);
  if (is_call && header.logs.size() > 1) header.logs = {entry.file};
  return entry;
}

bool LoggedProcesses::has_calls_in(const std::string& file) const {
  return std::any_of(entries_.begin(), entries_.end(), [&](const Entry& entry) { return entry.file == file; });
}

LoggedProcess* LoggedProcesses::caller_of(const LineSource& source) {
  const auto is_in_file = [&](const Entry& entry) { return entry.file == source.place.file; };
  if (source.speaker.is_anonymous() && std::count_if(entries_.begin(), entries_.end(), is_in_file) > 1) {
    for (Entry& entry : entries_)
      entry.process->miss_a_call("some calls in the log do not say which process made them");
    return nullptr;
  }
  Entry& entry = entry_for(source, true);
  return entry.why_not_followed.empty() ? entry.process.get() : nullptr;
}

LoggedProcess& LoggedProcesses::writer_of(const LineSource& source) { return *entry_for(source, false).process; }

LoggedProcess* LoggedProcesses::owner_of(Address address, const Speaker& speaker) {
  for (Entry& entry : entries_) {
    if (entry.speaker.may_be(speaker) && entry.process->knows(address)) return entry.process.get();
  }
  return nullptr;
}

void LoggedProcesses::replace(Entry& entry) { replaced_.push_back(std::exchange(entry.process, new_process())); }

void LoggedProcesses::note_start(const LineSource& source) {
  Entry& entry = entry_for(source, true);
  if (!std::exchange(entry.has_started, true)) return;
  if (std::exchange(entry.has_ended, false) && entry.why_not_followed.empty()) return replace(entry);
  stop_following(
      source,
      "the log mixes several processes, and nothing tells their lines apart; give each a file or a prefix of its own");
}

void LoggedProcesses::note_end(const LineSource& source) { entry_for(source, false).has_ended = true; }

void LoggedProcesses::stop_following(const LineSource& source, const std::string& reason) {
  Entry& entry = entry_for(source, true);
  if (!entry.why_not_followed.empty()) return;
  entry.why_not_followed = fmt::format("calls from line {} on are not checked: {}", source.place.line, reason);
  if (!entry.process->is_empty()) replace(entry);
  entry_for(source, true).process->add(Notice{entry.why_not_followed}, {});
}

void LoggedProcesses::finish(const std::vector<Fact>& facts) {
  if (entries_.empty()) writer_of({});
  for (const auto& process : replaced_) process->finish(facts);
  for (const Entry& entry : entries_) entry.process->finish(facts);
}

}  // namespace hipsentry
