#include "tracer/events/dictionary.h"

#include "tracer/base/text.h"

namespace hipsentry {

std::string Dictionary::kernel_name(KernelId id) const {
  constexpr size_t kLongest = 160;
  const std::string& name = kernels[id].name;
  return name.empty() ? "an unnamed kernel" : abbreviate(demangle(name), kLongest);
}

}  // namespace hipsentry
