// One binary's symbols and DWARF.
#pragma once

#include <memory>

#include "tracer/dictionary.h"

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

 private:
  struct Unit {
    Range range;
    uint64_t die_offset;
  };

  void index_units();

  std::shared_ptr<Dwfl> session_;
  Dwfl_Module* module_ = nullptr;
  bool another_build_ = false;
  std::vector<Unit> units_;
};

}  // namespace hipsentry
