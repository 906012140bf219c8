// PyTorch's pinned tensors. Their caching allocator reports to nobody, and is only ever called through its table of
// virtual functions. So the entry for `allocate` is replaced, and each tensor gets a deleter that reports its end.
#include "shim/hooks/calls.h"
#include "shim/hooks/torch/c10_abi.h"

namespace hipsentry {
namespace {

using c10::Allocate;
using c10::DataPointer;
using c10::Deleter;

// Tensors outlive everything, the shim's recording too.
constinit std::atomic<Allocate> real_allocate = nullptr;
constinit std::atomic<Deleter> real_deleter = nullptr;

void delete_pinned(void* context) {
  if_recording([&](Shim& shim) {
    Address data;
    {
      const CallLock lock;
      const auto tensor = shim.pinned_tensors.find(context);
      if (tensor == shim.pinned_tensors.end()) return;
      data = tensor->second;
      shim.pinned_tensors.erase(tensor);
    }
    record_piece(TensorFree{data});
  });
  real_deleter.load()(context);
}

/// The first deleter is checked for being a function, in case the struct is laid out otherwise.
bool has_usual_deleter(const DataPointer& pointer) {
  if (real_deleter == nullptr && LoadedObject::containing(reinterpret_cast<void*>(pointer.deleter)) &&
      !LoadedObject::containing(pointer.context)) {
    Deleter none = nullptr;
    real_deleter.compare_exchange_strong(none, pointer.deleter);
  }
  return pointer.deleter != nullptr && pointer.deleter == real_deleter;
}

DataPointer* allocate_pinned(DataPointer* result, void* allocator, size_t size) {
  real_allocate.load()(result, allocator, size);
  if_recording([&](Shim& shim) {
    if (result->data == nullptr || result->context == nullptr || !has_usual_deleter(*result)) return;
    {
      const CallLock lock;
      shim.pinned_tensors[result->context] = Address::of(result->data);
    }
    result->deleter = delete_pinned;
    record_piece(TensorAlloc{Address::of(result->data), size});
  });
  return result;
}

void watch_allocator(void* allocator) {
  if (allocator == nullptr || real_allocate != nullptr) return;
  const std::type_info* type = dynamic_type_of(allocator);
  if (type == nullptr || std::string_view(type->name()).find("CachingHostAllocator") == std::string_view::npos) return;
  void** slot = *static_cast<void***>(allocator) + c10::kSlotOfAllocate;
  const std::optional<LoadedObject> library = LoadedObject::containing(slot);
  Allocate none = nullptr;
  if (library && real_allocate.compare_exchange_strong(none, reinterpret_cast<Allocate>(*slot)))
    library->store(slot, reinterpret_cast<void*>(allocate_pinned));
}

}  // namespace

// at::getHostAllocator(DeviceType), from PyTorch 2.8.
HOOK_AS(LayerCall, _ZN2at16getHostAllocatorEN3c1010DeviceTypeE, watch_allocator)

}  // namespace hipsentry
