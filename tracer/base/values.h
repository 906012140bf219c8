// The small value types that events, the model and findings are made of.
#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <cstring>
#include <limits>
#include <string_view>

#include "tracer/base/fields.h"
#include "tracer/base/hints.h"

namespace hipsentry {

constexpr uint64_t kPageSize = 4096;
constexpr uint64_t round_up(uint64_t value, uint64_t unit) { return (value + unit - 1) / unit * unit; }

struct Address {
  uint64_t value = 0;

  static Address of(const void* pointer) { return {reinterpret_cast<uint64_t>(pointer)}; }
  void* pointer() const { return reinterpret_cast<void*>(value); }
  constexpr bool is_null() const { return value == 0; }
  constexpr Address page() const { return {value / kPageSize * kPageSize}; }

  /// Saturates, so that a size of -1 cannot make a range wrap around and look small.
  constexpr Address operator+(uint64_t bytes) const {
    return {value + bytes < value ? std::numeric_limits<uint64_t>::max() : value + bytes};
  }
  constexpr Address operator-(uint64_t bytes) const { return {bytes > value ? 0 : value - bytes}; }
  constexpr uint64_t operator-(Address start) const { return value - start.value; }
  constexpr auto operator<=>(const Address&) const = default;
};

/// Linux maps nothing below this address, so a pointer there is null plus an offset.
constexpr Address kNullZoneEnd{64 << 10};

struct Range {
  Address address;
  uint64_t size = 0;

  constexpr Address end() const { return address + size; }
  constexpr bool contains(Address other) const { return other >= address && other < end(); }
  constexpr bool covers(Range part) const { return contains(part.address) && part.end() <= end(); }
  constexpr bool overlaps(Range other) const { return other.address < end() && address < other.end(); }

  /// The smallest range that has all the addresses of both.
  constexpr Range joined(Range other) const {
    if (size == 0 || other.size == 0) return size == 0 ? other : *this;
    const Address start = std::min(address, other.address);
    return {start, std::max(end(), other.end()) - start};
  }
  HIPSENTRY_FIELDS(("address", address), ("size", size))
};

/// A stream, event, graph, node or physical allocation, by the value that the runtime gave it.
enum class Handle : uint64_t {};
inline Handle handle_of(const void* pointer) { return Handle{reinterpret_cast<uint64_t>(pointer)}; }
constexpr Handle kNullStream{0};
constexpr Handle kPerThreadStream{2};

/// These name entries of the Dictionary. Zero is none.
enum class ModuleId : uint32_t {};
enum class FrameId : uint32_t {};
enum class StackId : uint32_t {};
enum class KernelId : uint32_t {};

/// The name of an API function or an error, interned for the life of the process. Thread-safe and lock-free.
class Name {
  /// Stands before each name's letters.
  struct Prefix {
    uint16_t size;
    bool plain;
  };

 public:
  static constexpr size_t kPrefix = sizeof(Prefix);

  constexpr Name() = default;
  explicit Name(std::string_view text);

  std::string_view text() const { return {&store[place_] + kPrefix, prefix().size}; }
  /// Whether it is all printable ASCII that needs no escapes in JSON.
  bool is_plain() const { return prefix().plain; }
  bool operator==(const Name&) const = default;

 private:
  static constexpr size_t kStoreSize = 1 << 20;
  static std::array<char, kStoreSize> store;

  static uint32_t keep(std::string_view text);

  Prefix prefix() const {
    Prefix prefix{};
    std::memcpy(&prefix, &store[place_], kPrefix);
    return prefix;
  }

  uint32_t place_ = 0;
};

/// When and where a call was made.
struct Site {
  uint64_t seq = 0;
  int64_t time = 0;  ///< Nanoseconds since the trace began.
  Name api;
  StackId stack{};
  HIPSENTRY_FIELDS(("seq", seq), ("time", time), ("api", api), ("stack", stack))
};

}  // namespace hipsentry
