// A percentage on standard error, if that is a terminal and the job is long.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <mutex>
#include <string>

namespace hipsentry {

/// Thread-safe.
class Progress {
 public:
  Progress(std::string task, uint64_t total) : task_(std::move(task)), total_(std::max<uint64_t>(total, 1)) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() {
    if (shown_) std::fputs("\r\033[K", stderr);
  }

  void advance(uint64_t amount) {
    const std::lock_guard lock(mutex_);
    done_ += amount;
    if (!on_terminal_ || Clock::now() < next_) return;
    next_ = Clock::now() + std::chrono::milliseconds(100);
    shown_ = true;
    std::fprintf(stderr, "\r%s: %d%%", task_.c_str(), static_cast<int>(std::min(done_, total_) * 100 / total_));
  }

 private:
  using Clock = std::chrono::steady_clock;

  std::mutex mutex_;
  std::string task_;
  uint64_t total_;
  uint64_t done_ = 0;
  bool on_terminal_ = isatty(STDERR_FILENO) != 0;
  bool shown_ = false;
  Clock::time_point next_ = Clock::now() + std::chrono::milliseconds(250);
};

}  // namespace hipsentry
