#include "tools/repro/script.h"

#include "tracer/model/block_table.h"

namespace hipsentry {
namespace {

using Form = Value::Form;
using MaybeValue = std::optional<Value>;

Value number(uint64_t value, std::string_view text = "") { return {Form::kNumber, value, 0, text}; }

class Translator {
 public:
  void translate(const TracedCall& call) {
    call_ = &call;
    std::visit([this](const auto& event) { add(event); }, call.record.event);
  }

  Script script;

 private:
  void step(std::string_view function, std::initializer_list<MaybeValue> arguments, KernelId kernel = {}) {
    Step next{.function = function, .site = call_->record.site, .kernel = kernel, .error = call_->error};
    for (const MaybeValue& argument : arguments) {
      if (!argument) return void(++script.unresolved);
      next.arguments.push_back(*argument);
    }
    if (call_->record.caller.device != device_ && function.starts_with("hip")) {
      device_ = call_->record.caller.device;
      script.steps.push_back({"hipSetDevice", {number(static_cast<uint32_t>(device_))}, call_->record.site});
    }
    script.steps.push_back(std::move(next));
  }

  Value new_range(Address address, uint64_t size) {
    const Value result{Form::kResult, script.variables++, 0, "char*"};
    const Range range{address, size};
    if (address.is_null() || range.end() == address) return result;
    ranges_.add({.range = range, .alloc = {.seq = result.number}});
    return result;
  }

  Value new_handle(Handle handle, std::string_view type) {
    handles_[handle] = script.variables;
    return {Form::kResult, script.variables++, 0, type};
  }

  /// A freed range keeps its variable until something else is there. `margin` allows for an overrun.
  MaybeValue pointer(Address address, uint64_t margin = 0) {
    if (address < kNullZoneEnd) return number(0, "nullptr");
    const Block* owner = ranges_.live_below(address);
    if (owner == nullptr || address >= owner->range.end() + margin) return std::nullopt;
    return Value{Form::kVariable, owner->alloc.seq, address - owner->range.address};
  }

  Value pointer_or_host(Address address, uint64_t size) {
    return pointer(address).value_or(Value{Form::kHostBuffer, size});
  }

  MaybeValue handle(Handle handle) const {
    if (handle == kNullStream) return number(0, "nullptr");
    if (handle == kPerThreadStream) return number(2, "hipStreamPerThread");
    const auto found = handles_.find(handle);
    return found != handles_.end() ? MaybeValue({Form::kVariable, found->second}) : std::nullopt;
  }

  void add(const Alloc& alloc) {
    if (alloc.kind == MemoryKind::kGlobal || alloc.kind == MemoryKind::kRegistered) return;
    const Value out = new_range(alloc.address, alloc.size);
    if (alloc.kind == MemoryKind::kHost)
      return step("hipHostMalloc", {out, number(alloc.size), number(0, "hipHostMallocDefault")});
    if (alloc.kind == MemoryKind::kManaged)
      return step("hipMallocManaged", {out, number(alloc.size), number(1, "hipMemAttachGlobal")});
    if (alloc.kind == MemoryKind::kPool)
      return step("hipMallocAsync", {out, number(alloc.size), handle(alloc.stream.value_or(kNullStream))});
    step("hipMalloc", {out, number(alloc.size)});
  }

  void add(const Free& free) {
    if (free.unregister) return;
    const MaybeValue block = call_->error ? pointer_or_host(free.address, 1) : pointer(free.address);
    free.stream ? step("hipFreeAsync", {block, handle(*free.stream)}) : step("hipFree", {block});
  }

  void add(const Fill& fill) {
    const MaybeValue dst = pointer(fill.dst.address, kPageSize);
    const Value value = number(fill.value & 0xff);
    fill.async ? step("hipMemsetAsync", {dst, value, number(fill.dst.size), handle(fill.stream)})
               : step("hipMemset", {dst, value, number(fill.dst.size)});
  }

  void add(const Copy& copy) {
    const uint64_t size = std::min(copy.dst ? copy.dst->size : UINT64_MAX, copy.src ? copy.src->size : UINT64_MAX);
    if (size == UINT64_MAX) return;
    const Value stand_in{copy.async ? Form::kPinnedBuffer : Form::kHostBuffer, size};
    const Value dst = copy.dst ? pointer_or_host(copy.dst->address, size) : stand_in;
    const Value src = copy.src ? pointer_or_host(copy.src->address, size) : stand_in;
    constexpr auto kKinds =
        names("hipMemcpyHostToHost", "hipMemcpyHostToDevice", "hipMemcpyDeviceToHost", "hipMemcpyDeviceToDevice");
    const size_t kind = (dst.form == Form::kVariable ? 1 : 0) + (src.form == Form::kVariable ? 2 : 0);
    step(copy.async ? "hipMemcpyAsync" : "hipMemcpyWithStream",
         {dst, src, number(size), number(kind, kKinds[kind]), handle(copy.stream)});
  }

  void add(const Launch& launch) {
    constexpr uint64_t kOverrun = 2 << 20;
    for (const Argument& argument : launch.args)
      step(argument.effect == Effect::kWrite ? kWrite : kTouch,
           {handle(launch.stream), pointer(argument.address, kOverrun)}, launch.kernel);
  }

  void add(const TensorAlloc& alloc) { step(kTensorAlloc, {pointer(alloc.address), number(alloc.size)}); }
  void add(const TensorFree& free) { step(kTensorFree, {pointer(free.address)}); }
  void add(const Callback& callback) {
    step("hipStreamAddCallback", {handle(callback.stream), Value{Form::kCallback}, number(0, "nullptr"), number(0)});
  }

  void add(const StreamCreate& create) {
    step("hipStreamCreateWithFlags",
         {new_handle(create.stream, "hipStream_t"),
          create.nonblocking ? number(1, "hipStreamNonBlocking") : number(0, "hipStreamDefault")});
  }

  void add(const StreamDestroy& destroy) {
    step("hipStreamDestroy", {handle(destroy.stream)});
    handles_.erase(destroy.stream);
  }

  void add(const EventRecord& record) {
    if (!handles_.contains(record.handle)) step("hipEventCreate", {new_handle(record.handle, "hipEvent_t")});
    step("hipEventRecord", {handle(record.handle), handle(record.stream)});
  }

  void add(const EventDestroy& destroy) {
    if (!call_->error && handles_.contains(destroy.handle)) step("hipEventDestroy", {handle(destroy.handle)});
    handles_.erase(destroy.handle);
  }

  void add(const StreamWait& wait) {
    if (wait.handle) step("hipStreamWaitEvent", {handle(wait.stream), handle(*wait.handle), number(0)});
  }

  void add(const Sync& sync) {
    if (sync.scope == Scope::kDevice) return step("hipDeviceSynchronize", {});
    step(sync.scope == Scope::kStream ? "hipStreamSynchronize" : "hipEventSynchronize", {handle(sync.handle)});
  }

  void add(const DeviceReset& /*reset*/) { step("hipDeviceReset", {}); }

  void add(const PeerAccess& access) {
    if (access.owner && access.enabled)
      step("hipDeviceEnablePeerAccess", {number(static_cast<uint32_t>(*access.owner)), number(0)});
  }

  void add(const VmmReserve& reserve) {
    step("hipMemAddressReserve",
         {new_range(reserve.address, reserve.size), number(reserve.size), number(0), number(0, "nullptr"), number(0)});
  }

  void add(const VmmCreate& create) {
    if (create.size == 0) return;
    step("hipMemCreate", {new_handle(create.handle, "hipMemGenericAllocationHandle_t"), number(create.size),
                          Value{Form::kProperties, static_cast<uint32_t>(std::max(create.owner, 0))}, number(0)});
  }

  void add(const VmmRetain& retain) {
    step("hipMemRetainAllocationHandle",
         {new_handle(retain.handle, "hipMemGenericAllocationHandle_t"), pointer(retain.address)});
  }
  void add(const VmmFree& free) { step("hipMemAddressFree", {pointer(free.address), number(free.size)}); }
  void add(const VmmRelease& release) { step("hipMemRelease", {handle(release.handle)}); }
  void add(const VmmMap& map) {
    step("hipMemMap", {pointer(map.address, map.size), number(map.size), number(0), handle(map.handle), number(0)});
  }
  void add(const VmmUnmap& unmap) { step("hipMemUnmap", {pointer(unmap.address), number(unmap.size)}); }

  void add(const VmmAccess& access) {
    for (const Grant& grant : access.grants) {
      const Value flags{Form::kAccess, static_cast<uint32_t>(grant.device), grant.write ? 3U : grant.read ? 1U : 0U};
      if (grant.device >= 0) step("hipMemSetAccess", {pointer(access.address), number(access.size), flags, number(1)});
    }
  }

  /// The other events are not calls, or are about graphs.
  void add(const auto& /*event*/) {}

  const TracedCall* call_ = nullptr;
  BlockTable ranges_{1};
  std::unordered_map<Handle, uint64_t> handles_;
  int32_t device_ = 0;
};

}  // namespace

Script script_of(const std::vector<TracedCall>& calls) {
  Translator translator;
  for (const TracedCall& call : calls) translator.translate(call);
  return std::move(translator.script);
}

}  // namespace hipsentry
