// Takes out of a text what would tell who ran a program, and where.
#pragma once

#include <set>

#include "tools/analysis/report.h"

namespace hipsentry {

class PrivateNames {
 public:
  /// Learns the hosts, and the users whose home folders appear.
  explicit PrivateNames(const Report& report);

  /// Paths outside the system's folders are cut to their last part.
  std::string removed_from(std::string_view text) const;

 private:
  void learn_user_from(std::string_view text);
  std::string without_names(std::string_view word) const;

  std::set<std::string> hosts_;
  std::set<std::string> users_;
};

}  // namespace hipsentry
