#include "tools/import/importer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tools/import/crashes.h"
#include "tools/import/fact_lines.h"
#include "tools/import/fault_lines.h"
#include "tools/import/log_lines.h"
#include "tools/import/log_text.h"
#include "tools/import/trouble_lines.h"
#include "tracer/base/bad_input.h"
#include "tracer/base/text.h"

namespace hipsentry {
namespace {

constexpr const char* kCutLines = "the log's long lines are cut off, as by a pager; the file itself may say more";

std::vector<std::string> names_of(std::vector<std::string> paths) {
  std::replace(paths.begin(), paths.end(), std::string("-"), std::string("standard input"));
  return paths;
}

bool is_runtime_call(std::string_view line) {
  const std::string_view said = after(line, " us:").value_or("");
  const bool names_function = said.starts_with("hip") || contains_any(said, names("] hip", "m hip"));
  return (names_function && contains_any(said, names(" (", ": Returned"))) ||
         contains_any(said, names(" hsa device memory", " hsa host memory", "Free hsa memory", "ShaderName", "= ptr:"));
}

bool is_plugin_call(std::string_view line) {
  return contains_any(line,
                      names(" bytes at 0x", "Freeing memory at", "Invalid allocation size", "Attempted to free NULL"));
}

class Importer {
 public:
  Importer(const std::vector<std::string>& paths, const std::string& folder, const std::vector<std::string>& signatures)
      : signatures_(signatures), processes_(folder, names_of(paths)) {
    for (const std::string& path : paths) {
      const std::string name = names_of({path}).front();
      read_log_lines(path, name, [&](const LogLine& line) {
        if (read_line(line, {speaker_of(line.text), {name, line.number}})) ++recognised;
      });
      for (KernelLog::Crash& crash : std::exchange(kernel_, {}).finish()) crashes_.add(std::move(crash), name);
    }
    if (recognised == 0) return;
    crashes_.finish(tracebacks_.of_fatal_signal());
    if (has_cut_lines) processes_.writer_of({}).add(Notice{kCutLines}, {});
    processes_.finish(facts_);
  }

  size_t recognised = 0;
  bool has_cut_lines = false;

 private:
  bool read_line(const LogLine& line, const LineSource& source) {
    has_cut_lines |= line.is_cut;
    if (!line.is_cut && is_runtime_call(line.text)) {
      LoggedProcess* process = processes_.caller_of(source);
      return process == nullptr || process->read_runtime_line(line.text, source.place);
    }
    const Prefix prefix = prefix_of(line.text);
    const bool has_facts = note_facts(std::string_view(line.text).substr(prefix.length));
    if (read_failure(line.text, source) || kernel_.read(line.text, line.number, prefix.time) || read_call(line, source))
      return true;
    tracebacks_.read(line.text, source.speaker);
    return has_facts;
  }

  bool read_call(const LogLine& line, const LineSource& source) {
    const std::string_view message =
        std::string_view(line.text).substr(std::min(find_message(line.text), line.text.size()));
    if (line.is_cut && (is_runtime_line(message) || starts_with_any(message, names("Allocated", "Freeing")))) {
      processes_.stop_following(source, "their lines are not whole");
    } else if (contains_any(message, names("Initializing HSA stack", "Initializing runtime stack"))) {
      processes_.note_start(source);
    } else if (contains_any(message, names("Deleting hardware queue", "releaseQueue refCount"))) {
      processes_.note_end(source);
    } else if (is_plugin_call(line.text)) {
      LoggedProcess* process = processes_.caller_of(source);
      return process == nullptr || process->read_plugin_line(line.text, source.place);
    } else {
      return false;
    }
    return true;
  }

  bool read_failure(std::string_view line, const LineSource& source) {
    if (std::optional<Fault> fault = read_fault_line(line)) {
      const bool ends_process =
          after(line, "Memory access fault").has_value() && processes_.has_calls_in(source.place.file);
      crashes_.add(std::move(*fault), source, decimal_after(line, "GPU node-"), tracebacks_.take(source.speaker));
      if (ends_process) processes_.note_end(source);
    } else if (std::optional<AllocatorFull> full = read_out_of_memory_line(line)) {
      processes_.writer_of(source).add(std::move(*full), source.place, tracebacks_.take(source.speaker));
    } else if (std::optional<Trouble> trouble = read_trouble_line(line)) {
      crashes_.add(std::move(*trouble), source, tracebacks_.take(source.speaker));
    } else {
      return false;
    }
    return true;
  }

  /// True if the line says something about a GPU.
  bool note_facts(std::string_view line) {
    std::vector<Fact> found = read_fact_line(line);
    for (const std::string& signature : signatures_) {
      if (after(line, signature)) found.push_back({"says", signature});
    }
    add_facts(facts_, found);
    return std::any_of(found.begin(), found.end(),
                       [](const Fact& fact) { return fact.name != "kernel" && fact.name != "iommu"; });
  }

  const std::vector<std::string>& signatures_;
  LoggedProcesses processes_;
  Crashes crashes_{processes_};
  KernelLog kernel_;
  Tracebacks tracebacks_;
  std::vector<Fact> facts_;
};

}  // namespace

size_t import_logs(const std::vector<std::string>& paths, const std::string& folder,
                   const std::vector<std::string>& signatures) {
  const Importer importer(paths, folder, signatures);
  if (importer.recognised > 0) return importer.recognised;
  if (importer.has_cut_lines)
    throw BadInput(fmt::format("nothing recognisable in {}: {}", fmt::join(paths, ", "), kCutLines));
  throw BadInput(fmt::format(
      "nothing recognisable in {}: it is not a trace, and has no line about a GPU that hipsentry knows. Record the "
      "program with: hipsentry run -- YOUR COMMAND",
      fmt::join(paths, ", ")));
}

}  // namespace hipsentry
