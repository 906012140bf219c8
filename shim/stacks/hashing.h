// Hashing for the tables that every call looks into.
#pragma once

#include <tsl/robin_map.h>

#include <cstdint>

namespace hipsentry {

inline uint64_t mix(uint64_t left, uint64_t right) {
  const auto product = static_cast<__uint128_t>(left ^ 0xa0761d6478bd642f) * (right ^ 0xe7037ed1a0b428db);
  return static_cast<uint64_t>(product >> 64) ^ static_cast<uint64_t>(product);
}

struct PointerHash {
  size_t operator()(const void* pointer) const { return mix(reinterpret_cast<uintptr_t>(pointer), 0); }
};

/// A look-up reads one cache line, where std::unordered_map's reads three.
template <class Value>
using PointerMap = tsl::robin_map<const void*, Value, PointerHash>;

}  // namespace hipsentry
