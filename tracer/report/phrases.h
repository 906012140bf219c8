// The pieces that findings' messages share.
#pragma once

#include "tracer/checks/problems.h"
#include "tracer/events/dictionary.h"

namespace hipsentry {

/// "a 3 MiB block", "an 8 KiB host block".
std::string block_text(uint64_t size, MemoryKind memory);
inline std::string block_text(const Block& block) { return block_text(block.range.size, block.kind); }
inline std::string block_text(const NamedMemory& memory) { return block_text(memory.range.size, memory.kind); }

/// "572 KiB into a 3 MiB block", "the start of a 3 MiB block", "4 KiB past the end of a 3 MiB block".
std::string place_text(Address address, Range block, MemoryKind memory);
inline std::string place_text(Address address, const Block& block) {
  return place_text(address, block.range, block.kind);
}

/// "freed 41 µs earlier".
std::string freed_text(MemoryKind memory, int64_t age);

/// The kernel's name, or else the function that submitted the work.
std::string work_text(const Dictionary& dictionary, const Site& site, KernelId kernel);

/// "stream 0x1234", "the null stream of device 1".
std::string stream_text(StreamId id);

}  // namespace hipsentry
