// The operands of copies, which calls and graph nodes share.
#pragma once

#include "shim/hooks/calls.h"

namespace hipsentry {

struct CopyOperands {
  std::optional<Operand> dst;
  std::optional<Operand> src;
};

inline CopyOperands linear_copy(const void* destination, const void* source, size_t size, hip::CopyKind kind) {
  return {bytes_at(destination, size, destination_side(kind)), bytes_at(source, size, source_side(kind))};
}

/// For a copy whose other side is a symbol or an array.
inline CopyOperands source_only(const void* src, size_t size, hip::CopyKind kind) {
  return {.src = bytes_at(src, size, source_side(kind))};
}
inline CopyOperands destination_only(const void* dst, size_t size, hip::CopyKind kind) {
  return {.dst = bytes_at(dst, size, destination_side(kind))};
}

inline CopyOperands operands_of(const hip::Copy3D* copy) {
  if (copy == nullptr) return {};
  // With an array, the width counts its elements, of at least one byte each. That understates the other side.
  const auto operand = [&](const hip::Copy3D::End& end, Side side) -> std::optional<Operand> {
    if (end.array != nullptr) return std::nullopt;
    return end.linear.memory().box(copy->extent, side, end.position);
  };
  return {operand(copy->destination, destination_side(copy->kind)), operand(copy->source, source_side(copy->kind))};
}

template <class End>
std::optional<Operand> driver_operand(hip::MemoryTypes types, const End& end, size_t rows_per_slice, Extent extent,
                                      Extent position) {
  if (end.memory_type != types.host && end.memory_type != types.device && end.memory_type != types.unified)
    return std::nullopt;
  const PitchedMemory memory{end.memory_type == types.host ? end.host : end.device, end.pitch, rows_per_slice};
  return memory.box(extent, end.memory_type == types.device ? Side::kDevice : Side::kMaybeHost, position);
}

inline CopyOperands operands_of(hip::MemoryTypes types, const hip::DriverCopy2D* copy) {
  if (copy == nullptr) return {};
  const auto operand = [&](const hip::DriverCopy2D::End& end) {
    return driver_operand(types, end, 0, {copy->width, copy->height, 1}, {end.x, end.y, 0});
  };
  return {operand(copy->destination), operand(copy->source)};
}

inline CopyOperands operands_of_driver_3d(const HipCall& call, const void* parameters) {
  const auto operands = [&](const auto& copy) -> CopyOperands {
    const auto operand = [&](const auto& end) {
      return driver_operand(call.runtime().memory_types(), end, end.height, {copy.width, copy.height, copy.depth},
                            {end.x, end.y, end.z});
    };
    return {operand(copy.destination), operand(copy.source)};
  };
  if (parameters == nullptr) return {};
  return call.runtime().is_version_6_or_later()
             ? operands(*static_cast<const hip::DriverCopy3D<size_t>*>(parameters))
             : operands(*static_cast<const hip::DriverCopy3D<uint32_t>*>(parameters));
}

}  // namespace hipsentry
