// The subcommands. Each returns the tool's exit code, or throws BadInput.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace hipsentry {

constexpr int kExitClean = 0;
constexpr int kExitErrorFound = 1;
constexpr int kExitCouldNot = 2;
constexpr int kExitOtherVerdict = 3;

struct OutputArguments {
  bool json = false;
  bool full_stacks = false;
  bool notes = false;
};

struct RunArguments {
  std::vector<std::string> command;
  std::map<std::string, std::optional<std::string>> options;  ///< The shim's, by flag.
  OutputArguments output;
};
int run_command(const RunArguments& arguments);

struct ReportArguments {
  std::vector<std::string> paths;
  std::string suppress;
  std::string known_bugs;
  std::string fail_on;
  std::string gen_suppressions;
  std::optional<int32_t> rank;
  bool all_runs = false;
  std::optional<uint64_t> until;
  bool execute = false;
  std::string runtime;
  OutputArguments output;
};
int report_command(const ReportArguments& arguments);
int replay_command(const ReportArguments& arguments);

struct ExplainArguments {
  std::string path;
  std::string address;
  OutputArguments output;
};
int explain_command(const ExplainArguments& arguments);

struct MemoryArguments {
  std::string path;
  std::string against;
  std::optional<int32_t> rank;
  bool watch = false;
  bool json = false;
};
int memory_command(const MemoryArguments& arguments);

struct EventsArguments {
  std::string path;
  size_t last = 50;
  std::optional<int32_t> rank;
  bool json = false;
};
int events_command(const EventsArguments& arguments);

struct ConvertArguments {
  std::vector<std::string> paths;
  std::string output;
  std::optional<int32_t> rank;
  size_t finding = 1;
  std::string format;
  std::string known_bugs;
};
int import_command(const ConvertArguments& arguments);
int repro_command(const ConvertArguments& arguments);
int export_command(const ConvertArguments& arguments);

struct DoctorArguments {
  std::string system_root;
  std::string known_bugs;
  std::vector<std::string> programs;
  bool self_test = false;
  bool no_fault = false;
  std::string runtime;
  /// With one of these, the tool is itself the self-test's program.
  std::string planted;
  std::string planted_twin;
  bool json = false;
};
int doctor_command(const DoctorArguments& arguments);

/// Without paths, answers the shim's question on standard input.
int symbolize_command(const std::vector<std::string>& paths);

}  // namespace hipsentry
