// The page faults in the kernel's log.
#pragma once

#include <map>

#include "tracer/events/events.h"

namespace hipsentry {

/// The kernel spreads a fault over several lines, which may be in reverse order or mixed with another GPU's.
class KernelLog {
 public:
  /// All the faults of one program at one time, on any GPU. `fault` is the first.
  struct Crash {
    Fault fault;
    uint64_t line = 0;
    std::vector<Address> pages;
    std::string program;
    std::optional<double> time;
  };

  /// False if the line is not about a fault.
  bool read(std::string_view line, uint64_t number, std::optional<double> time);
  std::vector<Crash> finish();

 private:
  struct Pieces {
    std::optional<uint64_t> ring, vmid, address, status;
    std::string process;
    bool graphics_hub = true;
    bool gfx8 = false;
    uint64_t line = 0;
    std::optional<double> time;
  };

  void close(const std::string& gpu, Pieces& pieces);
  void add(Fault fault, const Pieces& pieces);

  std::map<std::string, Pieces> open_;  ///< By PCI address.
  std::vector<Crash> crashes_;
};

}  // namespace hipsentry
