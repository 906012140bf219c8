#include "tracer/system/settings.h"

#include <sys/utsname.h>

#include <algorithm>

#include "tracer/base/text.h"
#include "tracer/system/launchers.h"

namespace hipsentry {

std::string host_name() {
  utsname system{};
  uname(&system);
  std::string name = system.nodename;
  std::replace_if(
      name.begin(), name.end(), [](char letter) { return letter == '/' || letter <= ' '; }, '_');
  return name.empty() || name.starts_with('.') ? "host" + name : name;
}

bool is_gpu_setting(std::string_view entry) {
  constexpr auto kPrefixes =
      names("HIP_", "HSA_", "ROCR_", "ROCM_PATH=", "AMD_", "GPU_", "DEBUG_HIP_", "NCCL_P2P_", "HIPSENTRY_", "PYTORCH_",
            "CUDA_VISIBLE_DEVICES=", "LOCAL_RANK=", "LOCAL_WORLD_SIZE=", "GROUP_RANK=", "TORCHELASTIC_RESTART_COUNT=",
            "SLURM_JOB_ID=", "SLURM_LOCALID=");
  constexpr auto kSecrets = names("KEY", "TOKEN", "SECRET", "PASS", "AUTH", "CRED");
  const std::string_view name = entry.substr(0, entry.find('='));
  const auto sets_it = [&](const Launcher& launcher) { return name == launcher.rank || name == launcher.rank_count; };
  const bool is_from_launcher = name != entry && std::any_of(kLaunchers.begin(), kLaunchers.end(), sets_it);
  return is_from_launcher || (starts_with_any(entry, kPrefixes) && !contains_any(name, kSecrets));
}

std::vector<std::string> gpu_settings(const char* const* environment) {
  constexpr size_t kMostSettings = 64;
  constexpr size_t kLongestSetting = 256;
  std::vector<std::string> settings;
  for (; environment != nullptr && *environment != nullptr && settings.size() < kMostSettings; ++environment) {
    if (is_gpu_setting(*environment)) settings.push_back(abbreviate(*environment, kLongestSetting));
  }
  std::sort(settings.begin(), settings.end());
  return settings;
}

}  // namespace hipsentry
