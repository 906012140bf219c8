// The ways that ROCr, HIP, frameworks and the kernel report a GPU fault.
#pragma once

#include <map>

#include "tracer/events.h"

namespace hipsentry {

/// A line from a runtime or a framework.
std::optional<Fault> read_fault_line(std::string_view line);

/// The kernel spreads a fault over several lines, which may be in reverse order or mixed with another GPU's.
class KernelLog {
 public:
  struct Entry {
    Fault fault;
    uint64_t line = 0;
  };

  /// False if the line is not about a fault.
  bool read(std::string_view line, uint64_t number);
  std::vector<Entry> finish();

 private:
  struct Pieces {
    std::optional<uint64_t> ring, vmid, address, status;
    std::string process;
    bool graphics_hub = true;
    bool gfx8 = false;
    uint64_t line = 0;
  };

  void close(const std::string& gpu, Pieces& pieces);

  std::map<std::string, Pieces> open_;  ///< By PCI address.
  std::vector<Entry> entries_;
};

}  // namespace hipsentry
