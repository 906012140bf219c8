// The calls that manage a stream-ordered pool, which must not notice that some of its freed blocks are held.
#include "shim/hooks/calls.h"

namespace hipsentry {

HOOK(HipCall, hipMemPoolCreate, void** pool, const hip::PoolProps* properties) {
  const int status = call.observe();
  if (status == kSuccess && properties->limit != 0) call.memory().pools.accounts().note_limit(*pool);
  return status;
}

HOOK(HipCall, hipMemPoolDestroy, void* pool) {
  call.memory().pools.forget_pool(call.log(), pool);
  return call.observe();
}

HOOK(HipCall, hipMemPoolGetAttribute, void* pool, PoolAttribute attribute, void* value) {
  const std::optional<uint64_t> shown = call.memory().pools.accounts().shown_attribute(pool, attribute);
  const int status = call.observe();
  if (status == kSuccess && shown) *static_cast<uint64_t*>(value) = *shown;
  return status;
}

HOOK(HipCall, hipMemPoolSetAttribute, void* pool, PoolAttribute attribute, void* /*value*/) {
  const int status = call.observe();
  if (status == kSuccess && attribute == PoolAttribute::kUsedPeak)
    call.memory().pools.accounts().change(pool, &PoolUsage::restart_peaks);
  return status;
}

}  // namespace hipsentry
