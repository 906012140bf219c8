// HSA signals, and the thread that runs their handlers.
#pragma once

#include <hsa/hsa.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <thread>

namespace softgpu {

/// Polls, quickly at first. Nothing wakes a waiter, so submitting work costs the caller no system call.
template <class Condition>
void wait_until(Condition condition) {
  constexpr int kSpins = 200;
  constexpr int kLongestNapUs = 500;
  for (int round = 0; !condition(); ++round) {
    if (round < kSpins) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(std::min(round - kSpins, kLongestNapUs)));
    }
  }
}

bool satisfies(hsa_signal_value_t value, hsa_signal_condition_t condition, hsa_signal_value_t operand);

/// Waits for a dependency. A null signal is none.
void await(hsa_signal_t signal);
void complete(hsa_signal_t signal);

/// Runs `task` on the thread that runs signal handlers.
void post_event(std::function<void()> task);

}  // namespace softgpu
