#include "tracer/system/host_memory.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "tracer/system/small_files.h"

namespace hipsentry {
namespace {

struct CgroupFiles {
  std::string_view controller;  ///< As it stands between the colons in /proc/self/cgroup.
  const char* mount;
  const char* limit;
  const char* usage;
  const char* reclaimable;
};

constexpr CgroupFiles kCgroupV2{"::", "/sys/fs/cgroup", "/memory.max", "/memory.current", "inactive_file"};
constexpr CgroupFiles kCgroupV1{":memory:", "/sys/fs/cgroup/memory", "/memory.limit_in_bytes", "/memory.usage_in_bytes",
                                "total_inactive_file"};

/// A limit on any of the group's ancestors binds it too.
void apply_limits(const std::string& root, const std::string& groups, const CgroupFiles& files, HostRam& ram) {
  const size_t at = groups.find(files.controller);
  if (at == std::string::npos) return;
  const size_t start = at + files.controller.size();
  for (std::string group = groups.substr(start, groups.find('\n', start) - start);; group.erase(group.rfind('/'))) {
    std::string folder = root;
    folder.append(files.mount).append(group);
    if (const auto limit = leading_number(read_small_file(folder + files.limit))) {
      const uint64_t usage = leading_number(read_small_file(folder + files.usage)).value_or(0);
      const uint64_t reclaimable =
          keyed_number(read_small_file(folder + "/memory.stat"), files.reclaimable).value_or(0);
      const uint64_t used = std::min(usage - std::min(usage, reclaimable), *limit);
      ram = {std::min(ram.total, *limit), std::min(ram.available, *limit - used)};
    }
    if (group.find('/') == std::string::npos) return;
  }
}

}  // namespace

uint64_t HostRam::spare() const {
  const uint64_t reserve = std::clamp<uint64_t>(total / 10, uint64_t{256} << 20, uint64_t{4} << 30);
  return available - std::min(available, reserve);
}

HostRam read_host_ram(const std::string& root) {
  const std::string machine = read_small_file(root + "/proc/meminfo");
  HostRam ram{keyed_number(machine, "MemTotal").value_or(0) << 10, keyed_number(machine, "MemAvailable").value_or(0)
                                                                       << 10};
  const std::string groups = read_small_file(root + "/proc/self/cgroup");
  apply_limits(root, groups, kCgroupV2, ram);
  apply_limits(root, groups, kCgroupV1, ram);
  return ram;
}

bool is_readable(Address address) {
  // The kernel reads the mask before it looks at the bad first argument.
  const uint64_t word = address.value & ~uint64_t{7};
  return word != 0 && syscall(SYS_rt_sigprocmask, -1, word, nullptr, _NSIG / 8) != 0 && errno == EINVAL;
}

}  // namespace hipsentry
