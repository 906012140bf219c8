// Settings that only a library's start is to see.
#pragma once

#include <unistd.h>

#include <vector>

namespace hipsentry {

/// While it lives, getenv finds these NAME=VALUE entries first. Unlike setenv, it frees nothing that another thread may
/// be reading, and leaves nothing for the program or its children to find.
class TemporaryEnvironment {
 public:
  explicit TemporaryEnvironment(std::vector<const char*> entries) {
    for (char** entry = before_; entry != nullptr && *entry != nullptr; ++entry) entries.push_back(*entry);
    // It is never freed, for the same reason.
    own_ = new char* [entries.size() + 1] {};
    for (size_t i = 0; i < entries.size(); ++i) own_[i] = const_cast<char*>(entries[i]);
    environ = own_;
  }
  TemporaryEnvironment(const TemporaryEnvironment&) = delete;
  TemporaryEnvironment& operator=(const TemporaryEnvironment&) = delete;
  ~TemporaryEnvironment() {
    if (environ == own_) environ = before_;
  }

 private:
  char** before_ = environ;
  char** own_ = nullptr;
};

}  // namespace hipsentry
