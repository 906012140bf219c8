// Picks the pointers, and the words that may be pointers, out of a launch's arguments.
#pragma once

#include "tracer/code_object.h"
#include "tracer/events.h"

namespace hipsentry {

struct KnownKernel {
  KernelId id{};
  const Layout* layout = nullptr;  ///< Null if not known. Otherwise valid for the life of the process.
};

/// The one lasting copy of a layout.
const Layout* shared_layout(const Layout& layout);

/// A launch gives its arguments as an array of pointers, or packed in a buffer that `extra` describes.
/// Returns nothing if the layout is not known or the launch gives neither.
std::optional<std::vector<Argument>> read_arguments(const Layout* layout, void** pointers, void** extra);

Launch launch_of(KnownKernel kernel, Handle stream, Dimensions grid, Dimensions block, void** pointers, void** extra);
NodeWork kernel_work(KnownKernel kernel, void** pointers, void** extra);

}  // namespace hipsentry
