#include "shim/process/identity.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <chrono>
#include <cstring>

#include "tracer/base/text.h"
#include "tracer/report/finding_text.h"
#include "tracer/system/launchers.h"
#include "tracer/system/options.h"
#include "tracer/system/settings.h"
#include "tracer/system/small_files.h"

namespace hipsentry {
namespace {

/// From the first of the variables that starts with a number: torchrun's, then MPI's, then Slurm's.
std::optional<int32_t> launcher_number(std::initializer_list<const char*> variables) {
  for (const char* variable : variables) {
    const char* text = std::getenv(variable);
    int32_t number = 0;
    if (text != nullptr && std::from_chars(text, text + std::strlen(text), number).ec == std::errc{} && number >= 0)
      return number;
  }
  return std::nullopt;
}

std::optional<int32_t> rank() {
  for (const Launcher& launcher : kLaunchers) {
    if (const auto number = launcher_number({launcher.rank})) return number;
  }
  return std::nullopt;
}

uint32_t restart() {
  return static_cast<uint32_t>(launcher_number({"TORCHELASTIC_RESTART_COUNT", "SLURM_RESTART_COUNT"}).value_or(0));
}

/// The outermost process that was started with the shim preloaded, by its id and its start time.
std::string launch_id() {
  constexpr int kMostAncestors = 32;
  constexpr size_t kParentField = 1;
  constexpr size_t kStartField = 19;
  std::string id;
  std::string process = std::to_string(getpid());
  for (int depth = 0; depth < kMostAncestors; ++depth) {
    const std::string folder = "/proc/" + process;
    const bool is_preloaded = depth == 0 || has_in_file(folder + "/maps", "/libhipsentry.so");
    const std::string status = is_preloaded ? read_small_file(folder + "/stat") : "";
    const std::vector<std::string> fields = split_at_commas(std::string_view(status).substr(status.rfind(')') + 1));
    if (fields.size() <= kStartField) break;
    id = process + "." + fields[kStartField];
    process = fields[kParentField];
  }
  return id;
}

/// The first argument that is no option, if the program is Python.
std::string script_name() {
  const std::string arguments =
      base_name(program_invocation_name).starts_with("python") ? read_small_file("/proc/self/cmdline") : "";
  for (size_t start = arguments.find('\0'); start < arguments.size() - 1 && start != std::string::npos;
       start = arguments.find('\0', start + 1)) {
    if (arguments[start + 1] != '-') return abbreviate(std::string(base_name(&arguments[start + 1])), 100);
  }
  return "";
}

}  // namespace

Header describe_this_process() {
  Header header;
  header.writer = "hipsentry " HIPSENTRY_VERSION;
  header.host = host_name();
  header.pid = static_cast<uint32_t>(getpid());
  header.rank = rank();
  header.restart = restart();
  header.program = program_invocation_name;
  header.start =
      std::chrono::duration_cast<std::chrono::microseconds>(std::chrono::system_clock::now().time_since_epoch())
          .count();
  header.environment = gpu_settings(environ);
  if (const char* run = std::getenv(kRunVariable)) header.run = run;
  if (header.run.empty()) std::tie(header.launch, header.script) = std::pair(launch_id(), script_name());

  // The time tells apart two programs that have one process id, after an exec or in two containers.
  const std::string launch = header.rank ? fmt::format(".rank{}.restart{}", *header.rank, header.restart) : "";
  header.process =
      fmt::format("{}{}.pid{}.{:08x}", header.host, launch, header.pid, static_cast<uint32_t>(header.start));
  return header;
}

std::string this_process_text() { return process_text(rank(), restart(), static_cast<uint32_t>(getpid())); }

uint32_t local_rank_count() {
  const auto count = launcher_number({"LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS",
                                      "SLURM_NTASKS_PER_NODE", "SLURM_STEP_TASKS_PER_NODE"});
  return static_cast<uint32_t>(std::max(count.value_or(1), 1));
}

}  // namespace hipsentry
