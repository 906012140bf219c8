// The calls that manage a stream-ordered pool, which must not notice that some of its freed blocks are held.
#include "shim/policy/pool_hold.h"

namespace hipsentry {

HIP_HOOK(hipMemPoolCreate, (void** pool, const hip::PoolProps* properties)) {
  const int status = call.observe();
  if (status == Call::kSuccess) note_new_pool(*pool, properties->limit != 0);
  return status;
}

HIP_HOOK(hipMemPoolDestroy, (void* pool)) {
  forget_pool(call, pool);
  return call.observe();
}

HIP_HOOK(hipMemPoolGetAttribute, (void* pool, hip::PoolAttribute attribute, void* value)) {
  const std::optional<uint64_t> shown = shown_pool_attribute(call, pool, attribute);
  const int status = call.observe();
  if (status == Call::kSuccess && shown) *static_cast<uint64_t*>(value) = *shown;
  return status;
}

HIP_HOOK(hipMemPoolSetAttribute, (void* pool, hip::PoolAttribute attribute, void* /*value*/)) {
  const int status = call.observe();
  if (status == Call::kSuccess && attribute == hip::PoolAttribute::kUsedPeak) restart_pool_peaks(pool);
  return status;
}

}  // namespace hipsentry
