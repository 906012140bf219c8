// The documented bugs and misconfigurations, from their data file.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace hipsentry {

/// It holds if any of the fact's values fits any pattern or, without patterns, lies between the versions.
struct Condition {
  std::string fact;
  std::vector<std::string> patterns;
  std::string from;
  std::string before;
};

/// One way in which a bug shows itself.
struct Sign {
  std::vector<Condition> conditions;
  bool is_decisive = false;
};

struct KnownBug {
  std::string id;
  std::string what;
  std::string cure;
  std::string link;
  std::string also;  ///< A condition that no fact shows.
  std::vector<Sign> signs;
  std::vector<Condition> unless;
};

/// The installed ones and, unless the path is empty, those of the user's file, which replace any with the same id.
/// Throws BadInput for the user's; a problem with the installed file is added to `remarks`.
std::vector<KnownBug> read_known_bugs(const std::string& users_path, std::vector<std::string>& remarks);

/// The texts that the bugs look for in a log.
std::vector<std::string> signatures_of(const std::vector<KnownBug>& bugs);

}  // namespace hipsentry
