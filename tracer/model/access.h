// One operand of a fill or a copy, or one pointer of a kernel, as the race checks remember it.
#pragma once

#include "tracer/events/events.h"

namespace hipsentry {

/// A certain pointer can cause an error, and a likely one a warning. A guess can only explain a fault.
enum class Trust : uint8_t { kCertain, kLikely, kGuess };

/// Why a kernel may never follow a pointer. In each case, another of its arguments points just below.
enum class Doubt : uint8_t {
  kNone,
  kMayBeEnd,     ///< Of the range that the other argument begins.
  kMayBeOffset,  ///< Worked out from the other argument, and some way past the end of that one's tensor.
};
constexpr auto enum_names(Doubt /*doubt*/) { return names("none", "end", "offset"); }

struct Access {
  Address address;
  Range range;  ///< The very bytes if `exact`, and otherwise the tensor or the block that the address is in.
  uint64_t seq = 0;
  Name api;
  StackId stack{};
  KernelId kernel{};
  /// The numbers of the stream's access before this one in the same block, and of the last that may be a write.
  uint32_t previous = 0;
  uint32_t previous_write = 0;
  uint16_t argument = 0;
  Effect effect = Effect::kUnknown;
  Doubt doubt = Doubt::kNone;
  bool exact = false;
  bool in_tensor = false;
  bool in_struct = false;  ///< A word that is only likely to be a pointer.
  bool first = false;      ///< Nothing can have written the memory yet, so this work presumably does.
  bool unwritten = false;  ///< Since the memory was made, no kernel has been launched, and nothing has filled it.

  HIPSENTRY_FIELDS(("address", address), ("range", range), ("seq", seq), ("api", api), ("stack", stack),
                   ("kernel", kernel), ("previous", previous), ("previous_write", previous_write),
                   ("argument", argument), ("effect", effect), ("doubt", doubt), ("exact", exact),
                   ("in_tensor", in_tensor), ("in_struct", in_struct), ("first", first), ("unwritten", unwritten))
};

/// What some work does with one live block or mapping. A graph keeps a list of these, and repeats it at each launch.
struct Touch {
  Access access;
  Address block;
  uint64_t tensor_made = 0;  ///< The call that made the tensor, if the access is in one.
  Trust trust = Trust::kCertain;
};

}  // namespace hipsentry
