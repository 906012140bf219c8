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

/// The one lock that every call takes, and holds only briefly. It shields from forks too. It costs one atomic
/// instruction where a Lock costs four, because its waiters poll and so need no waking. Not recursive.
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

template <class T>
[[gnu::cold, gnu::noinline]] T& make_once(T*& instance) {
  static std::mutex mutex;
  const Lock lock(mutex);
  if (instance == nullptr) __atomic_store_n(&instance, new T, __ATOMIC_RELEASE);
  return *instance;
}

/// Shim state that is made on first use and never destroyed, since calls arrive during and after exit.
template <class T>
T& immortal() {
  static T* instance = nullptr;
  T* made = __atomic_load_n(&instance, __ATOMIC_ACQUIRE);
  return made != nullptr ? *made : make_once(instance);
}

}  // namespace hipsentry
