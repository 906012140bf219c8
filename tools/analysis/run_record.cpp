#include "tools/analysis/run_record.h"

#include <fmt/format.h>

#include <cstring>

#include "tools/files.h"
#include "tools/json.h"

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
  const char* name = sigabbrev_np(*signal);
  return name != nullptr ? fmt::format("was killed by SIG{}", name) : fmt::format("was killed by signal {}", *signal);
}

void RunRecord::store(const std::filesystem::path& folder) const {
  const Json json = {{"id", id},
                     {"host", host},
                     {"program", program},
                     {"start", start},
                     {"end", or_null(end)},
                     {"exit_code", or_null(exit_code)},
                     {"signal", or_null(signal)},
                     {"obstacle", obstacle}};
  write_file(path_in(folder), json_text(json));
}

std::vector<RunRecord> read_run_records(const std::filesystem::path& folder, std::vector<std::string>& problems) {
  std::vector<RunRecord> records;
  for (const auto& path : files_named(folder, "run.", ".json")) {
    try {
      const Json json = read_json(path);
      records.push_back({json.at("id").get<std::string>(), json.at("host").get<std::string>(),
                         json.at("program").get<std::string>(), json.at("start").get<int64_t>(),
                         optional_at<int64_t>(json, "end"), optional_at<int>(json, "exit_code"),
                         optional_at<int>(json, "signal"), json.at("obstacle").get<std::string>()});
    } catch (const Json::exception&) {
      problems.push_back(fmt::format("{} is not the record of a run", path.native()));
    }
  }
  return records;
}

}  // namespace hipsentry
