#include "tracer/system/settings.h"

#include <sys/utsname.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <memory>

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

std::string read_small_file(const std::string& path) {
  const int saved_errno = errno;  // This also runs inside the program's calls.
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbec"), std::fclose);
  std::string text(16 << 10, '\0');
  text.resize(file ? std::fread(text.data(), 1, text.size(), file.get()) : 0);
  errno = saved_errno;
  return text;
}

std::optional<uint64_t> leading_number(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(": \t"), text.size()));
  uint64_t number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc{}) return std::nullopt;
  return number;
}

std::optional<uint64_t> keyed_number(std::string_view text, std::string_view key) {
  for (size_t at = text.find(key); at != std::string_view::npos; at = text.find(key, at + 1)) {
    const std::string_view rest = text.substr(at + key.size());
    if ((at == 0 || text[at - 1] == '\n') && (rest.starts_with(' ') || rest.starts_with(':')))
      return leading_number(rest);
  }
  return std::nullopt;
}

}  // namespace hipsentry
