// PyTorch's caching allocator, for --guard and --poison.
//
// Its entry for `allocate` is replaced, and each tensor that can be guarded gets memory and a deleter of the shim's.
// The rest stay with the allocator, so captures and private pools work as ever. It ignores record_stream for memory
// that is not its own.
#include "shim/hooks/calls.h"
#include "shim/hooks/torch/c10_abi.h"
#include "shim/memory/allocation.h"
#include "shim/memory/release.h"

namespace hipsentry {
namespace {

/// Tensors outlive everything, the shim's recording too. This is set before the first one is made.
struct CachingAllocator {
  c10::Allocate allocate = nullptr;
  c10::Deleter deleter = nullptr;
  c10::Stream (*current_stream)(int8_t device) = nullptr;
  void* (*handle_of_stream)(const c10::Stream* stream) = nullptr;
};
constinit CachingAllocator torch_allocator;

/// With its cache off, each tensor is a block of its own, and is guarded as that.
constinit std::atomic<bool> cache_is_off = false;

class MutedReports {
 public:
  MutedReports() { c10::muted_reports = &count; }
  MutedReports(const MutedReports&) = delete;
  MutedReports& operator=(const MutedReports&) = delete;
  ~MutedReports() { c10::muted_reports = nullptr; }

  int count = 0;
};

/// What the shim needs to know of a piece of memory that PyTorch has just handed out.
struct TensorSite {
  RuntimePolicies* policies = nullptr;
  Handle stream{};
  uint64_t made = 0;
};

TensorSite site_of(Shim& shim, const c10::DataPointer& pointer, Origin& origin) {
  const Address address = Address::of(pointer.data);
  TensorSite site;
  const bool known = shim.own_events.ask(false, [&](Model& model) {
    const Block* segment = model.blocks.live_at(address);
    if (segment == nullptr) segment = model.mappings.live_at(address);
    if (segment != nullptr) origin.caller.runtime = segment->runtime;
    site.made = model.tensors.owner_of(address).made;
    return segment != nullptr;
  });
  origin.caller.device = pointer.device.index;
  const c10::Stream stream = torch_allocator.current_stream(static_cast<int8_t>(pointer.device.index));
  site.stream = handle_of(torch_allocator.handle_of_stream(&stream));
  if (known) site.policies = shim.policies_of(origin.caller.runtime);
  return site;
}

Origin origin_of_tensor(const Shim& shim) {
  static const Name name("c10::Allocator");
  return {.api = name, .caller = {.tid = thread_id()}, .line_is_enough = !shim.options.deep};
}

void delete_tensor(void* data) {
  Shim& shim = *Shim::existing();
  const std::optional<GuardedTensor> tensor = shim.guarded_tensors.take(data);
  if (!tensor) return torch_allocator.deleter(data);
  if_recording([&](Shim& /*shim*/) {
    Origin origin = origin_of_tensor(shim);
    origin.caller.device = tensor->block.device;
    origin.caller.runtime = tensor->runtime;
    shim.recorder.record(origin, TensorFree{Address::of(data)});
    release_guarded_tensor(*tensor->policies, RecorderLog(shim.recorder, &origin), tensor->block, tensor->made);
  });
}

/// Nothing says when allocations go to a private pool. So PyTorch is asked for one byte, which in its usual pool lands
/// in the same segment as the stream's first did. That first one is never freed.
std::optional<TensorSite> probe_usual_pool(Shim& shim, void* allocator, Origin& origin, c10::Device& device) {
  constexpr uint64_t kSmallSegment = 2 << 20;
  const MutedReports reports;
  c10::DataPointer probe{};
  torch_allocator.allocate(&probe, allocator, 1);
  if (reports.count == 0) cache_is_off = true;
  const TensorSite site = site_of(shim, probe, origin);
  const Address address = Address::of(probe.data);
  const Address first = shim.guarded_tensors.first_probe(Streams::id_of(origin.caller, site.stream), address);
  if (address != first) probe.deleter(probe.context);
  device = probe.device;
  return !cache_is_off && site.policies != nullptr && address - first < kSmallSegment ? std::optional(site)
                                                                                      : std::nullopt;
}

/// Nothing unless the tensor would come from PyTorch's usual pool. A private pool is entered on a line of its own,
/// which makes another stack. So a stack that has kept to the usual pool is no longer probed.
std::optional<TensorSite> site_in_usual_pool(Shim& shim, void* allocator, Origin& origin, c10::Device& device) {
  constexpr uint32_t kProbesToTrust = 4;
  constexpr int8_t kCurrentDevice = -1;
  const StackId stack = *origin.stack;
  const TensorSource known = shim.guarded_tensors.source_at(stack);
  if (known.usual_in_a_row >= kProbesToTrust) {
    const c10::Stream stream = torch_allocator.current_stream(kCurrentDevice);
    device = stream.device;
    origin.caller = {origin.caller.tid, device.index, known.runtime};
    return TensorSite{known.policies, handle_of(torch_allocator.handle_of_stream(&stream))};
  }
  if (shim.recorder.lookups().is_in_graph_trees(stack)) return std::nullopt;
  const std::optional<TensorSite> site = probe_usual_pool(shim, allocator, origin, device);
  const bool is_usual = site && stack != StackId{};
  shim.guarded_tensors.note_source(
      stack, is_usual ? TensorSource{site->policies, origin.caller.runtime, known.usual_in_a_row + 1} : TensorSource{});
  return site;
}

bool try_guarded(Shim& shim, c10::DataPointer& result, void* allocator, size_t size) {
  if (shim.options.guard == Guard::kOff || shim.own_events.any_capture()) return false;
  Origin origin = origin_of_tensor(shim);
  shim.recorder.capture_stack(origin);
  c10::Device device{};
  const std::optional<TensorSite> site = site_in_usual_pool(shim, allocator, origin, device);
  if (!site) return false;
  const RecorderLog log(shim.recorder, &origin);
  const std::optional<ManagedBlock> block = allocate_guarded_tensor(*site->policies, log, size, site->stream);
  if (!block) return false;
  const uint64_t made = shim.recorder.record(origin, TensorAlloc{block->range.address, size, true}).seq;
  if (Poison& poison = site->policies->poison; poison.is_on())
    poison.fill_on_stream(log, block->range, block->on_host, site->stream, made);
  shim.guarded_tensors.add({*block, site->policies, origin.caller.runtime, made});
  void* data = block->range.address.pointer();
  result.data = result.context = data;
  result.deleter = delete_tensor;
  result.device = device;
  return true;
}

void poison_unguarded(Shim& shim, const c10::DataPointer& tensor, size_t size) {
  Origin origin = Origin::of_shim();
  const TensorSite site = site_of(shim, tensor, origin);
  if (site.policies == nullptr || site.made == 0) return;
  const Range range{Address::of(tensor.data), size};
  site.policies->poison.fill_on_stream(RecorderLog(shim.recorder, &origin), range,
                                       shim.memory.blocks.is_redirected(range), site.stream, site.made);
}

c10::DataPointer* allocate_tensor(c10::DataPointer* result, void* allocator, size_t size) {
  const bool is_wanted = size != 0 && !cache_is_off && Call::in_progress == nullptr;
  bool guarded = false;
  if (is_wanted) if_recording([&](Shim& shim) { guarded = try_guarded(shim, *result, allocator, size); });
  if (guarded) return result;
  torch_allocator.allocate(result, allocator, size);
  if (is_wanted && Shim::existing()->options.poison)
    if_recording([&](Shim& shim) { poison_unguarded(shim, *result, size); });
  return result;
}

/// `raw_deallocate` calls what this gives, for memory from either source. Only the Python bindings compare it instead,
/// with the deleter of a tensor in a private pool.
c10::Deleter raw_deleter(void* /*allocator*/) {
  const std::optional<LoadedObject> caller = LoadedObject::containing(__builtin_return_address(0));
  return caller && caller->name().find("libtorch_python") != std::string_view::npos ? torch_allocator.deleter
                                                                                    : delete_tensor;
}

void* find_allocator(const LoadedObject& library) {
  for (const auto& [allocator, current_stream, handle] :
       {std::tuple("_ZN3c104cuda20CUDACachingAllocator9allocatorE", "_ZN3c104cuda20getCurrentCUDAStreamEa",
                   "_ZNK3c104cuda10CUDAStream6streamEv"),
        std::tuple("_ZN3c103hip19HIPCachingAllocator9allocatorE", "_ZN3c103hip19getCurrentHIPStreamEa",
                   "_ZNK3c103hip9HIPStream6streamEv")}) {
    void** pointer = nullptr;
    if (library.find(pointer, allocator) && library.find(torch_allocator.current_stream, current_stream) &&
        library.find(torch_allocator.handle_of_stream, handle))
      return *pointer;
  }
  return nullptr;
}

/// False if the allocator is not PyTorch's own caching one, or is not laid out as expected.
bool take_over(const LoadedObject& library) {
  void* allocator = find_allocator(library);
  const std::type_info* type = allocator != nullptr ? dynamic_type_of(allocator) : nullptr;
  if (type == nullptr || std::string_view(type->name()).find("NativeCachingAllocator") == std::string_view::npos)
    return false;
  void** slots = *static_cast<void***>(allocator) + c10::kSlotOfAllocate;
  const auto allocate = reinterpret_cast<c10::Allocate>(slots[0]);
  c10::DataPointer empty{};
  allocate(&empty, allocator, 0);
  // From PyTorch 2.3, `is_simple_data_ptr` comes before `raw_deleter`.
  for (void** slot : {slots + 1, slots + 2}) {
    if (empty.deleter == nullptr ||
        reinterpret_cast<c10::Deleter (*)(void*, void*)>(*slot)(allocator, &empty) != empty.deleter)
      continue;
    torch_allocator.allocate = allocate;
    torch_allocator.deleter = empty.deleter;
    library.store(slot, reinterpret_cast<void*>(raw_deleter));
    library.store(slots, reinterpret_cast<void*>(allocate_tensor));
    return true;
  }
  return false;
}

}  // namespace

// c10::cuda::device_count_ensure_non_zero(), which PyTorch calls once, before its first tensor on a GPU.
HOOK(PlainCall, _ZN3c104cuda28device_count_ensure_non_zeroEv) {
  static constinit std::atomic<bool> has_been_called = false;
  const int count = call.forward();
  if (has_been_called.exchange(true)) return count;
  const Options options = Shim::options_before_start();
  Shim* shim = options.guard != Guard::kOff || options.poison ? Shim::recording() : nullptr;
  const std::optional<LoadedObject> library = LoadedObject::containing(call.function());
  if (shim != nullptr && !(library && take_over(*library)))
    shim->own_events.record(
        Notice{"PyTorch's allocator is not its usual caching one, so its blocks are guarded and poisoned, and not each "
               "tensor"});
  return count;
}
HOOK_AS(PlainCall, _ZN3c103hip28device_count_ensure_non_zeroEv, on__ZN3c104cuda28device_count_ensure_non_zeroEv)

}  // namespace hipsentry
