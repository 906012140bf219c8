// The bundle in which a HIP program or library carries its code for each kind of GPU.
#pragma once

#include <optional>

#include "tracer/system/machine_facts.h"

namespace hipsentry {

/// Such as "gfx1030 gfx90a:xnack-". Empty if the bytes do not start with a bundle's table, as a compressed one's don't.
std::string targets_in_bundle(std::string_view bytes);

/// The file's name and the targets of its first bundle, or "unknown": "libfoo.so: gfx1030". Nothing if it has none.
std::optional<Fact> code_in_file(const std::string& path);

}  // namespace hipsentry
