// Picks the pointers, and the words that may be pointers, out of a launch's arguments.
#pragma once

#include <span>

#include "tracer/code_object.h"
#include "tracer/events.h"

namespace hipsentry {

struct KnownKernel {
  KernelId id{};
  std::optional<std::span<const Parameter>> layout;  ///< Valid for the life of the process.
};

/// The one lasting copy of a layout.
const Layout* shared_layout(const Layout& layout);

/// A launch gives its arguments as an array of pointers, or packed in a buffer that `extra` describes.
Launch launch_of(const KnownKernel& kernel, Handle stream, Dimensions grid, Dimensions block, void** pointers,
                 void** extra);
NodeWork kernel_work(const KnownKernel& kernel, void** pointers, void** extra);

}  // namespace hipsentry
