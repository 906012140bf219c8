#include "tracer/system/settings.h"

#include <sys/utsname.h>

#include <algorithm>

#include "tracer/base/text.h"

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
            "CUDA_VISIBLE_DEVICES=", "RANK=", "LOCAL_RANK=", "WORLD_SIZE=", "LOCAL_WORLD_SIZE=", "GROUP_RANK=",
            "TORCHELASTIC_RESTART_COUNT=", "SLURM_JOB_ID=", "SLURM_PROCID=", "SLURM_LOCALID=");
  constexpr auto kSecrets = names("KEY", "TOKEN", "SECRET", "PASS", "AUTH", "CRED");
  return starts_with_any(entry, kPrefixes) && !contains_any(entry.substr(0, entry.find('=')), kSecrets);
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
