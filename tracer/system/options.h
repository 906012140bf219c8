// The shim's options. Each is declared once, and `hipsentry run` and the HIPSENTRY_* variables both follow that.
#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tracer/base/bad_input.h"
#include "tracer/base/values.h"

namespace hipsentry {

enum class OnError : uint8_t { kReport, kBlock, kAbort, kTrap };
constexpr auto enum_names(OnError /*policy*/) { return names("report", "block", "abort", "trap"); }

enum class Redirect : uint8_t { kAuto, kAlways, kNever };
constexpr auto enum_names(Redirect /*mode*/) { return names("auto", "always", "never"); }

enum class HostMemory : uint8_t { kCoherent, kNoncoherent, kManaged };
constexpr auto enum_names(HostMemory /*kind*/) { return names("coherent", "noncoherent", "managed"); }

enum class Guard : uint8_t { kOff, kAfter, kBefore };
constexpr auto enum_names(Guard /*side*/) { return names("off", "after", "before"); }

struct Options {
  std::string output = "hipsentry-out";
  OnError on_error = OnError::kReport;
  std::string suppress;
  uint64_t max_trace = uint64_t{256} << 20;
  uint64_t hold_addresses = 4096;
  std::optional<uint64_t> hold_memory;
  Redirect redirect = Redirect::kAuto;
  HostMemory host_memory = HostMemory::kCoherent;
  std::optional<uint64_t> host_limit;
  std::chrono::nanoseconds oom_retry{};
  uint64_t quarantine = 0;
  uint64_t redzone = 0;
  Guard guard = Guard::kOff;
  bool poison = false;
  bool deep = false;
  std::chrono::nanoseconds hang_timeout{};
  std::chrono::nanoseconds sync_interval{};
  std::string system_root;
  bool record = true;
  std::optional<int> error_exit_code;
  std::vector<std::string> fail_on;  ///< Kinds, severities and verdicts. None means errors.
  // Only the tool reads these.
  std::string known_bugs;
  std::string gen_suppressions;

  /// Whether a policy has to see each launch, fill and copy.
  bool observes_work() const { return guard != Guard::kOff || poison || deep; }
};

/// "a,b" or "a, b".
std::vector<std::string> split_at_commas(std::string_view text);

struct OptionSpec {
  std::string_view flag;   ///< Without its dashes.
  std::string_view value;  ///< Empty for a switch, whose variable is 1 or 0.
  std::string_view help;
  void (*set)(Options& options, std::string_view text);  ///< Throws BadInput.

  std::string variable() const;
};

std::span<const OptionSpec> option_specs();

/// `hipsentry run` sets this, to tell its own processes' traces from others in the folder.
constexpr const char* kRunVariable = "HIPSENTRY_RUN_ID";

/// Reads NAME=VALUE entries. An option with a bad value keeps its default; that and any unknown HIPSENTRY_* name
/// add a complaint.
Options read_options(const char* const* environment, std::vector<std::string>& complaints);

/// "512M", "1.5GiB", "4096". Units are powers of 1024. Throws BadInput.
uint64_t parse_size(std::string_view text);
/// "250ms", "5s", "2m". A bare number is seconds. Throws BadInput.
std::chrono::nanoseconds parse_duration(std::string_view text);

}  // namespace hipsentry
