// Gives native frames their functions, files and lines: from the symbols stored beside a trace, or from the binaries.
#pragma once

#include <filesystem>
#include <map>
#include <set>

#include "tools/analysis/debug_info.h"

namespace hipsentry {

class Symbolizer {
 public:
  std::vector<Source> sources_at(const Module& module, Address offset);

  /// Fills in the stack's frames in the dictionary.
  void resolve(Dictionary& dictionary, StackId stack);

  /// Reads what `store` has left in the folder, and passes over anything that is not that.
  void load(const std::filesystem::path& folder);
  /// Writes all that has been resolved. Throws BadInput.
  std::filesystem::path store(const std::filesystem::path& folder) const;

  /// The binaries that have changed since the program ran.
  const std::set<std::string>& rebuilt() const { return rebuilt_; }

 private:
  std::map<std::string, std::map<Address, std::vector<Source>>> known_;  ///< By build id, or else by path.
  std::map<std::string, DebugInfo> binaries_;
  std::set<std::string> rebuilt_;
};

}  // namespace hipsentry
