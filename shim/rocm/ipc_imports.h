// A handle that is opened twice may give one address, which then stays until it is closed twice.
#pragma once

#include <map>

#include "shim/interpose/fork_shield.h"

namespace hipsentry {

/// Thread-safe.
class IpcImports {
 public:
  /// True if the address was not open before.
  bool open(const void* pointer) {
    const Lock lock(mutex_);
    return ++opens_[pointer] == 1;
  }

  /// True if it is not open any more.
  bool close(const void* pointer) {
    const Lock lock(mutex_);
    const auto found = opens_.find(pointer);
    if (found != opens_.end() && --found->second > 0) return false;
    opens_.erase(pointer);
    return true;
  }

 private:
  std::mutex mutex_;
  std::map<const void*, int> opens_;
};

}  // namespace hipsentry
