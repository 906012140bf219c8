// What a launcher or a log service puts in front of a line, and which process that makes it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace hipsentry {

/// Each member is known only as far as the line says.
struct Speaker {
  std::optional<int32_t> rank;
  std::optional<int32_t> task;  ///< Slurm's or MPI's number, under which there may be several ranks.
  uint32_t pid = 0;
  std::string label;  ///< A pod, a container, an actor or a unit.

  bool is_anonymous() const { return *this == Speaker{}; }
  bool may_be(const Speaker& other) const;
  /// Fills in what was not known.
  void learn_from(const Speaker& other);
  auto operator<=>(const Speaker&) const = default;
};

struct Prefix {
  Speaker speaker;
  std::optional<double> time;  ///< Seconds since the boot, or since midnight.
  size_t length = 0;
};

/// Of a cleaned line. It knows torchrun, srun, mpirun, kubectl, Docker Compose, Ray, journalctl and dmesg.
Prefix prefix_of(std::string_view line);

/// The same speaker, with the process id that a line of the runtime may have further on.
Speaker speaker_of(std::string_view line);

}  // namespace hipsentry
