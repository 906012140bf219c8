// For starting and ending processes.
#pragma once

#include <sys/resource.h>

#include <string>
#include <vector>

namespace hipsentry {

/// As exec takes it. It points into the command.
inline std::vector<char*> argv_of(const std::vector<std::string>& command) {
  std::vector<char*> words(command.size() + 1);
  for (size_t i = 0; i < command.size(); ++i) words[i] = const_cast<char*>(command[i].c_str());
  return words;
}

inline void disable_core_files() {
  const rlimit none{};
  setrlimit(RLIMIT_CORE, &none);
}

}  // namespace hipsentry
