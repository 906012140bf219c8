#include "shim/memory/allocation.h"

#include "shim/memory/redzones.h"

namespace hipsentry {
namespace {

/// One request. `perform` has its steps in order.
class Allocation {
 public:
  Allocation(RuntimePolicies& policies, const EventLog& log, Request& request,
             const std::function<int(size_t)>& attempt)
      : policies_(policies), gpu_(policies.gpu), log_(log), request_(request), attempt_(attempt) {}

  int perform() {
    // The runtime is asked first, since a question after the program's call would change its last error.
    if (request_.stream && request_.pool == nullptr)
      request_.pool = policies_.pools.current_pool(log_, *request_.stream);
    decide();

    log_.record(Enter{});
    const bool has_second_choice = may_redirect_ || policies_.options.quarantine > 0 || policies_.retry.is_on() ||
                                   policies_.pools.is_in_use() || policies_.guards.is_on();
    const int status = has_second_choice ? try_with_policies() : attempt_(padded_size());

    const Address address = status == kSuccess && gives_block_ ? Address::of(*request_.out) : Address{};
    const bool poisons =
        !address.is_null() && policies_.poison.is_on() && (request_.paddable || request_.guardable || request_.stream);
    if (poisons && !request_.stream) policies_.poison.fill_now(log_, {address, request_.size}, is_on_host());
    if (!address.is_null() && (padding_ > 0 || request_.redirected || placed_)) manage(address);
    const uint64_t seq = record(status, address);
    if (poisons && request_.stream)
      policies_.poison.fill_on_stream(log_, {address, request_.size}, request_.redirected, *request_.stream, seq);
    if (!address.is_null() && request_.stream && !placed_) policies_.pools.note_block(log_, address, request_.pool);
    return status;
  }

  /// A tensor that cannot be guarded is left to its own allocator.
  std::optional<ManagedBlock> perform_for_tensor() {
    decide();
    const SavedError error(gpu_);
    std::optional<int> status = try_guarded();
    if (status == kOutOfMemory && policies_.slots.drain(log_)) status = try_guarded();
    error.restore();
    if (status != kSuccess) return std::nullopt;
    if (is_new_memory_) {
      ManagedBlock whole = *placed_;
      whole.range = whole.memory;
      policies_.shared.blocks.put(whole);
      log_.record(Alloc{.address = whole.range.address,
                        .size = whole.range.size,
                        .redirected = request_.redirected,
                        .guarded = true,
                        .for_tensors = true});
    }
    policies_.slack.paint(log_, *placed_, padding_, *request_.stream);
    return placed_;
  }

 private:
  void decide() {
    plan_ = policies_.plans.of(log_, device_);
    gives_block_ = request_.out != nullptr && request_.size > 0;
    may_redirect_ = gives_block_ && request_.redirectable && plan_.redirect;
    padding_ = gives_block_ && request_.paddable ? policies_.options.redzone : 0;
  }

  /// Leaves the last error as one call with this result would have.
  int try_with_policies() {
    const SavedError error(gpu_);
    int status = try_and_make_room();
    if (ran_out(status) && policies_.retry.is_on()) {
      record(status, {});
      log_.record(Enter{});
      policies_.retry.repeat(log_, [&] { return !ran_out(status = try_and_make_room()); });
    }
    if (status == kSuccess && policies_.pools.is_in_use() && policies_.plans.is_short_of_memory(plan_))
      policies_.pools.release(log_, device_);
    if (status == kSuccess) error.restore();
    // The runtime may have had no say in this failure, or other calls may have followed it.
    if (status == kOutOfMemory && may_redirect_) gpu_.run_out_of_memory();
    return status;
  }

  /// The memory that the shim is keeping gives way before an allocation fails, and so does the guard.
  int try_and_make_room() {
    const auto try_each_way = [&] {
      const std::optional<int> guarded = try_guarded();
      if (guarded && (!ran_out(*guarded) ||
                      (guarded == kOutOfMemory && policies_.slots.idle_bytes(device_) > 0 && !log_.any_capture())))
        return *guarded;
      return try_packed() ? kSuccess : try_device_and_host(padded_size(), attempt_);
    };
    int status = try_each_way();
    if (ran_out(status) && policies_.slots.drain(log_)) status = try_each_way();
    if (ran_out(status) && policies_.quarantine.drain(log_)) status = try_each_way();
    if (ran_out(status) && policies_.pools.reclaim(log_, device_)) status = try_each_way();
    return status;
  }

  /// Nothing if the block is to have no guard.
  std::optional<int> try_guarded() {
    Guards& guards = policies_.guards;
    if (!guards.is_on() || !gives_block_ || !request_.guardable) return std::nullopt;
    const bool substitutes = !(request_.paddable || request_.has_flags) || !gpu_.leaves_gaps_around_blocks();
    const uint64_t size = substitutes && log_.any_capture() ? 0 : guards.memory_for(log_, plan_, request_.size);
    if (size == 0) return std::nullopt;

    const auto use = request_.kind == MemoryKind::kTensor ? GuardSlots::Use::kTensors : GuardSlots::Use::kPoolBlocks;
    if (request_.stream) placed_ = policies_.slots.take(log_, plan_, use, *request_.stream, size);
    if (placed_ && use == GuardSlots::Use::kPoolBlocks) policies_.shared.blocks.take(placed_->range.address);
    if (!placed_) {
      if (!guards.has_mappings_left(log_)) return std::nullopt;
      const auto substitute = [&](size_t bytes) { return gpu_.allocate_between_gaps(request_.out, bytes); };
      const int status = substitutes ? try_device_and_host(size, substitute) : try_device_and_host(size, attempt_);
      if (status != kSuccess || ran_out(status))
        return substitutes && !ran_out(status) ? std::nullopt : std::optional(status);
      placed_ = {.system_ram = request_.redirected ? size : 0,
                 .on_host = request_.redirected,
                 .memory = {Address::of(*request_.out), size},
                 .device = device_};
      is_new_memory_ = true;
      guards.adopt(*placed_);
      if (request_.stream) policies_.slots.count_live(static_cast<int64_t>(size));
    }
    padding_ = guards.place(*placed_, request_.size);
    placed_->state = ManagedBlock::State::kLive;
    request_.redirected = placed_->on_host;
    request_.substituted = substitutes;
    *request_.out = placed_->range.address.pointer();
    return kSuccess;
  }

  bool try_packed() {
    const bool is_plain = request_.guardable && request_.paddable && !(may_redirect_ && plan_.host_first);
    if (!gives_block_ || !is_plain || !policies_.guards.is_on() || plan_.guard_unit != kPageSize ||
        policies_.guards.has_mappings_left(log_) || log_.any_capture() ||
        (may_redirect_ && !policies_.plans.has_room(plan_, 0)))
      return false;
    const std::optional<Range> piece = policies_.packed.allocate(device_, padded_size());
    if (!piece) return false;
    placed_ = {.range = {piece->address, request_.size}, .memory = *piece, .device = device_, .packed = true};
    *request_.out = piece->address.pointer();
    return true;
  }

  int try_device_and_host(uint64_t size, const std::function<int(size_t)>& attempt) {
    if (!may_redirect_) return attempt(size);
    if (plan_.host_first && try_host(size)) return kSuccess;
    if (policies_.plans.has_room(plan_, size)) {
      const int status = attempt(size);
      if (!ran_out(status)) return status;
    }
    if (!plan_.host_first && try_host(size)) return kSuccess;
    *request_.out = nullptr;
    // A capture forbids the host's allocation as it does the device's, and the program must hear of that.
    return log_.any_capture() ? attempt(size) : kOutOfMemory;
  }

  bool try_host(uint64_t size) {
    return request_.substituted = request_.redirected = policies_.redirector.allocate(request_.out, size, device_);
  }

  bool is_on_host() const {
    return request_.redirected || request_.kind == MemoryKind::kHost || request_.kind == MemoryKind::kManaged;
  }

  /// Enters the new block in the table, with its red zone painted.
  void manage(Address address) {
    ManagedBlock block = placed_.value_or(ManagedBlock{.range = {address, request_.size},
                                                       .system_ram = request_.redirected ? padded_size() : 0,
                                                       .on_host = is_on_host()});
    if (placed_ && request_.stream) {
      policies_.slack.paint(log_, block, padding_, *request_.stream);
    } else if (padding_ > 0) {
      paint_redzone(gpu_, block, padding_);
    }
    policies_.shared.blocks.put(block);
  }

  uint64_t record(int status, Address address) const {
    Alloc alloc{.address = address,
                .size = request_.size,
                .kind = request_.redirected && !(placed_ && request_.stream) ? MemoryKind::kDevice : request_.kind,
                .stream = request_.stream,
                .redirected = request_.redirected,
                .error = gpu_.error_of(status),
                .guarded = placed_ && placed_->is_guarded()};
    if (ran_out(status) && request_.kind != MemoryKind::kHost) {
      alloc.capacity = policies_.plans.capacity(plan_);
      alloc.advice = advice();
    }
    if (request_.names_pool && !address.is_null() && !log_.any_capture()) {
      const SavedError error(gpu_);
      alloc.owner = gpu_.device_of(address);
      error.restore();
    }
    return log_.record(std::move(alloc));
  }

  std::string advice() const {
    if (may_redirect_) return policies_.shared.ram.advice();
    if (!plan_.redirect || request_.kind == MemoryKind::kManaged) return "";
    return request_.kind == MemoryKind::kPool ? "a program's own pools, and allocations during a capture, cannot be "
                                                "served from system RAM; use hipMalloc or the default pool"
                                              : "blocks with special flags cannot be served from system RAM; allocate "
                                                "them first, or give the GPU a larger carve-out";
  }

  size_t padded_size() const { return (Address{request_.size} + padding_).value; }

  /// An exhausted pool can also succeed, with a null pointer.
  bool ran_out(int status) const {
    return status == kOutOfMemory ||
           (status == kSuccess && request_.size > 0 && request_.out != nullptr && *request_.out == nullptr);
  }

  RuntimePolicies& policies_;
  const GpuRuntime& gpu_;
  const EventLog& log_;
  Request& request_;
  const std::function<int(size_t)>& attempt_;
  const int32_t device_ = log_.caller().device;
  DevicePlan plan_;
  bool gives_block_ = false;
  bool may_redirect_ = false;
  uint64_t padding_ = 0;
  std::optional<ManagedBlock> placed_;  ///< If the block is guarded or packed.
  bool is_new_memory_ = false;
};

}  // namespace

int allocate(RuntimePolicies& policies, const EventLog& log, Request& request,
             const std::function<int(size_t)>& attempt) {
  return Allocation(policies, log, request, attempt).perform();
}

std::optional<ManagedBlock> allocate_guarded_tensor(RuntimePolicies& policies, const EventLog& log, uint64_t size,
                                                    Handle stream) {
  void* out = nullptr;
  Request request{.out = &out,
                  .size = size,
                  .kind = MemoryKind::kTensor,
                  .stream = stream,
                  .redirectable = true,
                  .guardable = true};
  return Allocation(policies, log, request, {}).perform_for_tensor();
}

int allocate_physical(RuntimePolicies& policies, const EventLog& log, VmmCreate create, void* const* handle,
                      const std::function<int()>& attempt) {
  const DevicePlan plan = policies.plans.of(log, create.owner >= 0 ? create.owner : log.caller().device);
  log.record(Enter{});
  std::optional<SavedError> error;
  if (policies.pools.is_in_use() || policies.guards.is_on()) error.emplace(policies.gpu);
  int status = attempt();
  if (status == kOutOfMemory && policies.slots.drain(log)) status = attempt();
  if (status == kOutOfMemory && error && policies.pools.reclaim(log, create.owner)) status = attempt();
  if (status == kSuccess && error) error->restore();

  create.error = policies.gpu.error_of(status);
  if (status == kSuccess) create.handle = handle_of(*handle);
  if (status == kOutOfMemory) create.capacity = policies.plans.capacity(plan);
  if (status == kOutOfMemory && plan.redirect) {
    create.advice =
        "virtual memory cannot be served from system RAM; for PyTorch, set "
        "PYTORCH_HIP_ALLOC_CONF=expandable_segments:False";
  }
  log.record(std::move(create));
  return status;
}

}  // namespace hipsentry
