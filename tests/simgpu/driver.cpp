#include "tests/simgpu/driver.h"

#include <unistd.h>

#include <charconv>

namespace simgpu {

Driver& Driver::of_this_process() {
  struct Owned {
    pid_t process = getpid();
    Driver driver;
  };
  // The first call in a process is the opening of /dev/kfd, which ROCr makes under a lock.
  static std::atomic<Owned*> latest = nullptr;
  if (latest == nullptr || latest.load()->process != getpid()) latest = new Owned;
  return latest.load()->driver;
}

std::optional<int> open_device(std::string_view path) {
  constexpr std::string_view kRenderNode = "/dev/dri/renderD";
  off_t position = PhysicalMemory::kKfdPosition;
  if (path.starts_with(kRenderNode)) {
    std::from_chars(path.data() + kRenderNode.size(), path.data() + path.size(), position);
    if (!gpu_with_render_minor(position)) return std::nullopt;
  } else if (path != "/dev/kfd") {
    return std::nullopt;
  }
  return move_out_of_the_way(Driver::of_this_process().physical.open_at(position));
}

}  // namespace simgpu
