// Kernels' argument layouts, from the metadata note of an AMD GPU code object.
#pragma once

#include <functional>
#include <string_view>

#include "shim/gpu/kernel_layout.h"

namespace hipsentry {

/// Calls `found` for each kernel. Whatever is malformed in the image is passed over.
void read_kernel_layouts(std::string_view image,
                         const std::function<void(std::string_view name, const Layout& layout)>& found);

}  // namespace hipsentry
