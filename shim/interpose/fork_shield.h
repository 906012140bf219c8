// Keeps a fork from happening while another thread holds a lock that the child would need: one of the shim's,
// the unwinder's or the dynamic linker's.
#pragma once

#include <mutex>

namespace hipsentry {

/// Hold it briefly, and never across a forwarded call or a dl* call that may wait for a library's constructor.
class ForkShield {
 public:
  ForkShield();
  ForkShield(const ForkShield&) = delete;
  ForkShield& operator=(const ForkShield&) = delete;
  ~ForkShield();

  /// Starts making forks wait. `in_child` is told whether the child's copy of the shim's state is sound.
  static void install(void (*in_child)(bool sound));
};

/// The lock that every recorded call takes. It guards the model, the trace and their order, and shields from forks too.
/// A thread that does not get it at once sleeps. Not recursive.
class CallLock {
 public:
  CallLock() { acquire(); }
  CallLock(const CallLock&) = delete;
  CallLock& operator=(const CallLock&) = delete;
  ~CallLock() { release(); }

  /// Gives up the lock, which the thread must have, for as long as it lives.
  class Pause {
   public:
    Pause() { release(); }
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause() { acquire(); }
  };

 private:
  static void acquire();
  static void release();
};

/// For any other mutex that a forked child may need.
class Lock {
 public:
  explicit Lock(std::mutex& mutex) : lock_(mutex) {}

 private:
  ForkShield shield_;
  std::lock_guard<std::mutex> lock_;
};

}  // namespace hipsentry
