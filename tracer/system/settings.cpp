#include "tracer/system/settings.h"

#include <sys/utsname.h>

#include <algorithm>

#include "tracer/text.h"

namespace hipsentry {

std::string host_name() {
  utsname system{};
  uname(&system);
  std::string name = system.nodename;
  std::replace_if(
      name.begin(), name.end(), [](char letter) { return letter == '/' || letter <= ' '; }, '_');
  return name.empty() || name.starts_with('.') ? "host" + name : name;
}

std::vector<std::string> gpu_settings(const char* const* environment) {
  constexpr auto kPrefixes =
      names("HIP_", "HSA_", "ROCR_", "ROCM_PATH=", "AMD_", "GPU_", "HIPSENTRY_", "PYTORCH_",
            "CUDA_VISIBLE_DEVICES=", "RANK=", "LOCAL_RANK=", "WORLD_SIZE=", "LOCAL_WORLD_SIZE=", "GROUP_RANK=",
            "TORCHELASTIC_RESTART_COUNT=", "SLURM_JOB_ID=", "SLURM_PROCID=", "SLURM_LOCALID=");
  constexpr auto kSecrets = names("KEY", "TOKEN", "SECRET", "PASS", "AUTH", "CRED");
  constexpr size_t kMostSettings = 64;
  constexpr size_t kLongestSetting = 256;
  std::vector<std::string> settings;
  for (; environment != nullptr && *environment != nullptr && settings.size() < kMostSettings; ++environment) {
    const std::string_view entry = *environment;
    const std::string_view name = entry.substr(0, entry.find('='));
    if (starts_with_any(entry, kPrefixes) && !contains_any(name, kSecrets)) {
      settings.push_back(abbreviate(std::string(entry), kLongestSetting));
    }
  }
  std::sort(settings.begin(), settings.end());
  return settings;
}

}  // namespace hipsentry
