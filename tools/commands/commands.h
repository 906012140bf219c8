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
};

struct RunArguments {
  std::vector<std::string> command;
  std::map<std::string, std::optional<std::string>> options;  ///< The shim's, by flag.
  std::optional<int> error_exit_code;
  OutputArguments output;
};
int run_command(const RunArguments& arguments);

struct ReportArguments {
  std::vector<std::string> paths;
  std::string suppress;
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

struct ConvertArguments {
  std::vector<std::string> paths;
  std::string output;
  std::optional<int32_t> rank;
  size_t finding = 1;
  std::string format;
};
int import_command(const ConvertArguments& arguments);
int repro_command(const ConvertArguments& arguments);
int export_command(const ConvertArguments& arguments);

struct DoctorArguments {
  std::string system_root;
  bool json = false;
};
int doctor_command(const DoctorArguments& arguments);

/// Without paths, answers the shim's question on standard input.
int symbolize_command(const std::vector<std::string>& paths);

}  // namespace hipsentry
