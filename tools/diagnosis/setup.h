// The machine, the software and the settings that a process ran with, as far as they are known.
#pragma once

#include <map>

#include "tracer/events/header.h"
#include "tracer/model/summary.h"

namespace hipsentry {

/// Whether a fact's name is that of an environment variable.
bool is_setting(std::string_view name);

class Setup {
 public:
  /// `settings` has all of the process's GPU settings, as NAME=value. A log has only some, among its facts.
  Setup(const std::vector<Fact>& facts, const std::optional<std::vector<std::string>>& settings);
  /// Of several GPUs, only those that the process has used count.
  Setup(const Header& header, const Summary& summary);

  /// None if it is not known. A setting that is known to be unset has the one value "".
  std::vector<std::string> values_of(const std::string& name) const;
  void add(const std::string& name, const std::string& value);

  /// The target that HSA_OVERRIDE_GFX_VERSION names, or "".
  std::string override_target() const;

  /// Labels and texts, for a reader.
  std::vector<std::pair<std::string, std::string>> description() const;

 private:
  void find_targets_of_log();

  std::map<std::string, std::vector<std::string>> values_;
  bool knows_all_settings_;
};

/// "7.2" for libamdhip64.so.7.2.53211 or a file under /opt/rocm-7.2.0, and otherwise "".
std::string rocm_version_of(std::string_view library);

}  // namespace hipsentry
