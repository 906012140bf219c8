// One binary's symbols and DWARF.
#pragma once

#include <memory>
#include <unordered_map>

#include "tracer/events/dictionary.h"

struct Dwfl;
struct Dwfl_Module;

namespace hipsentry {

class DebugInfo {
 public:
  explicit DebugInfo(const Module& module);

  /// Whether the file is there, but is not the one that the program ran.
  bool is_another_build() const { return another_build_; }

  /// For a return address: the call's place, and the places that it was inlined into.
  std::vector<Source> sources_at(Address offset);

  /// A piece of a compilation unit or of a function, by DWARF's addresses.
  struct Code {
    Range range;
    uint64_t die_offset;
  };

 private:
  void index_units();
  /// There is always one, which may be empty.
  std::vector<Source> sources_in_dwarf(Address call);

  std::shared_ptr<Dwfl> session_;
  Dwfl_Module* module_ = nullptr;
  bool another_build_ = false;
  uint64_t bias_ = 0;  ///< What is added to DWARF's addresses to give the module's.
  std::vector<Code> units_;
  std::unordered_map<uint64_t, std::vector<Code>>
      functions_;  ///< Of each unit that has been asked about, by its offset.
};

}  // namespace hipsentry
