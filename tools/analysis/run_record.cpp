#include "tools/analysis/run_record.h"

#include <fmt/format.h>

#include <cstring>

#include "tools/files.h"
#include "tools/json.h"
#include "tracer/base/fields.h"

namespace hipsentry {
namespace {

template <class T>
std::optional<T> optional_at(const Json& json, const char* key) {
  return json.at(key).is_null() ? std::nullopt : std::optional(json.at(key).get<T>());
}

}  // namespace

std::string RunRecord::ending() const {
  if (exit_code) return fmt::format("exited with {}", *exit_code);
  if (!signal) return "has not ended, or its end was not recorded";
  // glibc has these names only from 2.32.
  constexpr auto kNames = names("HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV",
                                "USR2", "PIPE", "ALRM", "TERM", "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN",
                                "TTOU", "URG", "XCPU", "XFSZ", "VTALRM", "PROF", "WINCH", "POLL", "PWR", "SYS");
  const size_t index = static_cast<size_t>(*signal) - 1;
  return index < kNames.size() ? fmt::format("was killed by SIG{}", kNames[index])
                               : fmt::format("was killed by signal {}", *signal);
}

void RunRecord::store(const std::filesystem::path& folder) const {
  Json all = Json::object();
  for (const auto& [name, process] : processes) all[name] = {{"end", or_null(process.end)}, {"events", process.events}};
  const Json json = {{"id", id},
                     {"host", host},
                     {"program", program},
                     {"start", start},
                     {"end", or_null(end)},
                     {"exit_code", or_null(exit_code)},
                     {"signal", or_null(signal)},
                     {"obstacle", obstacle},
                     {"processes", all}};
  write_file(path_in(folder), json_text(json));
}

std::vector<RunRecord> read_run_records(const std::filesystem::path& folder, std::vector<std::string>& problems) {
  std::vector<RunRecord> records;
  for (const auto& path : files_named(folder, "run.", ".json")) {
    try {
      const Json json = read_json(path);
      std::map<std::string, RecordedProcess> processes;
      const Json all = json.value("processes", Json::object());
      for (const auto& item : all.items())
        processes[item.key()] = {optional_at<int64_t>(item.value(), "end"), item.value().at("events").get<uint64_t>()};
      records.push_back({json.at("id").get<std::string>(), json.at("host").get<std::string>(),
                         json.at("program").get<std::string>(), json.at("start").get<int64_t>(),
                         optional_at<int64_t>(json, "end"), optional_at<int>(json, "exit_code"),
                         optional_at<int>(json, "signal"), json.at("obstacle").get<std::string>(), processes, folder});
    } catch (const Json::exception&) {
      problems.push_back(fmt::format("{} is not the record of a run", path.native()));
    }
  }
  return records;
}

}  // namespace hipsentry
