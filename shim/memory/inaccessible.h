// Mappings that only keep addresses from being used. They cost no memory and hide no fault.
#pragma once

#include <sys/mman.h>
#include <sys/resource.h>

#include "tracer/base/values.h"
#include "tracer/system/keep_errno.h"

namespace hipsentry {

/// Under such a limit, the addresses would be taken from the program.
inline bool address_space_is_limited() {
  rlimit limit{};
  return getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY;
}

/// False if any of the range is in use.
inline bool map_inaccessible(Range range) {
  const KeepErrno keep_errno;
  void* mapped = mmap(range.address.pointer(), range.size, PROT_NONE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0);
  // A kernel before 4.17 takes the address as a hint.
  if (mapped != MAP_FAILED && mapped != range.address.pointer()) munmap(mapped, range.size);
  return mapped == range.address.pointer();
}

}  // namespace hipsentry
