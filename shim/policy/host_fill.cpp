#include "shim/policy/host_fill.h"

#include <map>

#include "shim/hsa/driver.h"
#include "shim/policy/last_error.h"
#include "shim/policy/redirect.h"

namespace hipsentry {
namespace {

constexpr size_t kValueBytes = 4 << 20;
constexpr size_t kMostValues = 4;

struct FillValues {
  std::mutex mutex;
  std::map<std::tuple<const Runtime*, int32_t, uint32_t>, void*> blocks;
};

/// Device memory that holds the value over and over, or null. It is never freed: queued copies read it.
const void* block_of_value(const HipCall& call, uint32_t value) {
  auto& values = immortal<FillValues>();
  const std::tuple<const Runtime*, int32_t, uint32_t> key{&call.runtime(), call.device(), value};
  {
    const Lock lock(values.mutex);
    if (const auto known = values.blocks.find(key); known != values.blocks.end()) return known->second;
    // Zero is by far the most common value, so there is always a place for it.
    if (value != 0 && values.blocks.size() >= kMostValues) return nullptr;
  }
  const LastErrorKeeper last_error(call.runtime());
  void* block = nullptr;
  const std::vector<uint32_t> content(kValueBytes / sizeof value, value);
  if (call.runtime().invoke("hipMalloc", &block, kValueBytes) != Call::kSuccess ||
      !hsa::copy(block, content.data(), kValueBytes))
    block = nullptr;
  last_error.restore();
  const Lock lock(values.mutex);
  return values.blocks.try_emplace(key, block).first->second;
}

int fill_by_copies(const HipCall& call, const Fill& fill, const void* source) {
  int status = Call::kSuccess;
  for (size_t done = 0; done < fill.dst.size && status == Call::kSuccess; done += kValueBytes) {
    status = call.runtime().invoke("hipMemcpyAsync", (fill.dst.address + done).pointer(), source,
                                   std::min(kValueBytes, fill.dst.size - done), hip::CopyKind::kDefault, fill.stream);
  }
  return status;
}

int fill_by_rows(const HipCall& call, const Fill& fill, PitchedMemory memory, Extent extent) {
  // The smallest element that the value is made of. The program's own is no smaller, so rows are whole elements.
  const size_t element = fill.value == repeated(fill.value, 1) ? 1 : fill.value == repeated(fill.value, 2) ? 2 : 4;
  const char* function = element == 1 ? "hipMemsetAsync" : element == 2 ? "hipMemsetD16Async" : "hipMemsetD32Async";
  int status = Call::kSuccess;
  for (size_t row = 0; row < extent.height * extent.depth && status == Call::kSuccess; ++row) {
    const Address start =
        PitchedMemory{memory.pointer, memory.pitch, memory.rows_per_slice != 0 ? memory.rows_per_slice : extent.height}
            .box({extent.width, 1, 1}, Side::kDevice, {0, row % extent.height, row / extent.height})
            .address;
    status = call.runtime().invoke(function, start.pointer(), fill.value, extent.width / element, fill.stream);
  }
  return status == Call::kSuccess && !fill.async ? call.runtime().invoke("hipStreamSynchronize", fill.stream) : status;
}

}  // namespace

int fill_box(HipCall& call, PitchedMemory memory, Extent extent, uint32_t value, std::optional<const void*> stream) {
  const Fill fill{memory.box(extent), value, call.stream(stream.value_or(nullptr)), stream.has_value()};
  if (fill.dst.size == 0 || !is_redirected(fill.dst.range())) return call.submit(Fill(fill));
  return call.submit(Fill(fill), [&] {
    const bool capturing = Call::any_capture();
    if (fill.dst.strided && memory.pitch >= extent.width && (fill.async || !capturing)) {
      return fill_by_rows(call, fill, memory, extent);
    }
    const void* source = fill.async && !fill.dst.strided && !capturing ? block_of_value(call, value) : nullptr;
    return source != nullptr ? fill_by_copies(call, fill, source) : call.forward();
  });
}

void forget_fill_values(const HipCall& call) {
  auto& values = immortal<FillValues>();
  const Lock lock(values.mutex);
  std::erase_if(values.blocks, [&](const auto& entry) {
    return std::get<0>(entry.first) == &call.runtime() && std::get<1>(entry.first) == call.device();
  });
}

}  // namespace hipsentry
