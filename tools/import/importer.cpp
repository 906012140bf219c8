#include "tools/import/importer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <chrono>
#include <filesystem>
#include <utility>

#include "tools/import/fault_lines.h"
#include "tools/import/log_text.h"
#include "tools/import/logged_process.h"
#include "tools/progress.h"
#include "tracer/bad_input.h"
#include "tracer/text.h"

namespace hipsentry {
namespace {

/// Which process a line is from, as far as the line says.
struct Speaker {
  std::optional<int32_t> rank;
  uint32_t pid = 0;

  explicit Speaker(std::string_view line = "") {
    for (const std::string_view prefix : {"[rank", "[default"}) {
      if (const auto number = decimal_after(line, prefix); number && !rank && *number <= INT32_MAX)
        rank = static_cast<int32_t>(*number);
    }
    const auto number = after(line, "[pid:") ? decimal_after(line, "[pid:")
                        : after(line, ": [") ? decimal_after(line, " us:")
                                             : std::nullopt;
    pid = static_cast<uint32_t>(number.value_or(0));
  }
};

class Importer {
 public:
  Importer(const std::vector<std::string>& paths, std::string folder) : folder_(std::move(folder)) {
    for (const std::string& path : paths) names_.push_back(path == "-" ? "standard input" : path);
    for (size_t i = 0; i < paths.size(); ++i) read_log(paths[i], names_[i]);
    // A fault with an address says more, so those go first.
    std::stable_partition(late_faults_.begin(), late_faults_.end(),
                          [](const LateFault& one) { return !one.fault.no_address; });
    for (LateFault& late : late_faults_)
      victim_of(late.fault, late.speaker).add_fault(std::move(late.fault), late.place);
    for (Entry& entry : processes_) entry.process->finish();
  }

  size_t recognised() const { return recognised_; }

 private:
  struct Entry {
    Speaker speaker;
    std::unique_ptr<LoggedProcess> process;
  };

  /// A fault whose process may only turn up in a later log.
  struct LateFault {
    Fault fault;
    Speaker speaker;
    LogPlace place;
  };

  void read_log(const std::string& path, const std::string& name) {
    LogPlace place{name};
    KernelLog kernel;
    try {
      LineReader lines(path, as_utf8);
      std::error_code unknown;
      Progress progress("importing", path == "-" ? UINT64_MAX / 100 : std::filesystem::file_size(path, unknown));
      uint64_t reported = 0;
      for (place.line = 1; const auto text = lines.next(); ++place.line) {
        progress.advance(lines.consumed() - std::exchange(reported, lines.consumed()));
        // A carriage return alone ends a progress bar's text. Only in a file with no line feed does it count as a line.
        const bool returns_count = place.line == 1 && !lines.terminated();
        for (std::string_view rest = *text; !rest.empty();) {
          const std::string_view part = rest.substr(0, rest.find('\r'));
          rest.remove_prefix(std::min(part.size() + 1, rest.size()));
          if (read_line(cleaned(part), place, kernel)) ++recognised_;
          if (returns_count) ++place.line;
        }
      }
    } catch (const BadInput& problem) {
      throw BadInput(
          fmt::format("{}{}: {}", name, place.line > 0 ? fmt::format(":{}", place.line) : "", problem.what()));
    }
    for (KernelLog::Entry& entry : kernel.finish())
      late_faults_.push_back({std::move(entry.fault), Speaker(), {name, entry.line}});
  }

  bool read_line(const std::string& line, const LogPlace& place, KernelLog& kernel) {
    constexpr size_t kMostLateFaults = 200;
    if (std::optional<Fault> fault = read_fault_line(line)) {
      if (!processes_.empty() && !fault->no_address) {
        victim_of(*fault, Speaker(line)).add_fault(*fault, place);
      } else if (late_faults_.size() < kMostLateFaults) {
        late_faults_.push_back({*fault, Speaker(line), place});
      }
      return true;
    }
    if (kernel.read(line, place.line)) return true;
    if (after(line, " us:") && contains_any(line, names(" hip", " hsa ", "ShaderName", " Arg")))
      return process_of(Speaker(line)).read_runtime_line(line, place);
    const bool plugin = contains_any(
        line, names(" bytes at 0x", "Freeing memory at", "Invalid allocation size", "Attempted to free NULL"));
    return plugin && process_of(Speaker(line)).read_plugin_line(line, place);
  }

  LoggedProcess& victim_of(const Fault& fault, const Speaker& speaker) {
    for (Entry& entry : processes_) {
      if (!speaker.rank && speaker.pid == 0 && entry.process->knows(fault.address)) return *entry.process;
    }
    return process_of(speaker);
  }

  /// A line that does not say whose it is goes with the line before it.
  LoggedProcess& process_of(const Speaker& speaker) {
    constexpr size_t kMostProcesses = 1024;
    const auto agrees = [&](const Entry& entry) {
      return (!speaker.rank || !entry.speaker.rank || speaker.rank == entry.speaker.rank) &&
             (speaker.pid == 0 || entry.speaker.pid == 0 || speaker.pid == entry.speaker.pid);
    };
    if (processes_.empty() || !agrees(processes_[current_])) {
      current_ = static_cast<size_t>(std::find_if(processes_.begin(), processes_.end(), agrees) - processes_.begin());
    }
    if (current_ == kMostProcesses)
      throw BadInput(fmt::format("the logs are from more than {} processes", kMostProcesses));
    if (current_ == processes_.size()) {
      const auto stamp = static_cast<uint32_t>(std::chrono::system_clock::now().time_since_epoch().count());
      const Header header{.process = fmt::format("log{}.{:08x}", current_, stamp),
                          .writer = "hipsentry " HIPSENTRY_VERSION,
                          .pid = speaker.pid,
                          .rank = speaker.rank,
                          .history = kDefaultHistory,
                          .logs = names_};
      processes_.push_back({speaker, std::make_unique<LoggedProcess>(folder_, header)});
    }
    return *processes_[current_].process;
  }

  std::string folder_;
  std::vector<std::string> names_;
  std::vector<Entry> processes_;
  size_t current_ = 0;
  std::vector<LateFault> late_faults_;
  size_t recognised_ = 0;
};

}  // namespace

size_t import_logs(const std::vector<std::string>& paths, const std::string& folder) {
  const size_t recognised = Importer(paths, folder).recognised();
  if (recognised > 0) return recognised;
  throw BadInput(fmt::format(
      "nothing recognisable in {}: it is not a trace, and has no GPU fault line, AMD_LOG_LEVEL call, allocator line or "
      "kernel page fault. Record the program with: hipsentry run -- YOUR COMMAND",
      fmt::join(paths, ", ")));
}

}  // namespace hipsentry
