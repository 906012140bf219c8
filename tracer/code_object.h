// Kernels' argument layouts, from the metadata note of an AMD GPU code object.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <memory_resource>
#include <string_view>
#include <vector>

namespace hipsentry {

struct Parameter {
  uint32_t offset = 0;
  uint32_t size = 0;
  bool pointer = false;

  auto operator<=>(const Parameter&) const = default;
};

/// The explicit parameters, in order.
using Layout = std::pmr::vector<Parameter>;

/// Calls `found` for each kernel. Whatever is malformed in the image is passed over.
void read_kernel_layouts(std::string_view image,
                         const std::function<void(std::string_view name, const Layout& layout)>& found);

}  // namespace hipsentry
