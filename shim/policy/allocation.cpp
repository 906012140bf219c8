#include "shim/policy/allocation.h"

#include <thread>

#include "shim/policy/address_hold.h"
#include "shim/policy/device_plan.h"
#include "shim/policy/host_fill.h"
#include "shim/policy/last_error.h"
#include "shim/policy/oom_retry.h"
#include "shim/policy/pool_hold.h"
#include "shim/policy/quarantine.h"
#include "shim/policy/redirect.h"
#include "shim/policy/redzone.h"
#include "shim/policy/small_block_hold.h"

namespace hipsentry {
namespace {

class Allocation {
 public:
  Allocation(HipCall& call, Request& request, const std::function<int(size_t)>& attempt)
      : call_(call), request_(request), attempt_(attempt), plan_(plan_for(call, call.device())) {
    const bool real = request.out != nullptr && request.size > 0;
    may_redirect_ = real && request.redirectable && plan_.redirect;
    padding_ = real && request.paddable ? options_.redzone : 0;
  }

  int perform() {
    if (!may_redirect_ && options_.quarantine == 0 && options_.oom_retry.count() == 0 && !pools_are_in_use()) {
      return record(call_.enter([&] { return attempt_(padded_size()); }));
    }
    const LastErrorKeeper last_error(call_.runtime());
    int status = call_.enter([&] { return try_everywhere(); });
    if (ran_out(status) && options_.oom_retry.count() > 0) {
      record(status);
      status = call_.enter([&] { return retry(); });
    }
    if (status == Call::kSuccess && pools_are_in_use() && plan_.gpu != nullptr && is_short_of_memory(plan_.gpu->agent))
      release_pool_blocks(call_, call_.device());
    if (status == Call::kSuccess) last_error.restore();
    // The runtime may have had no say in this failure, or other calls may have followed it.
    if (status == Call::kOutOfMemory && may_redirect_) call_.runtime().run_out_of_memory();
    return record(status);
  }

 private:
  size_t padded_size() const { return (Address{request_.size} + padding_).value; }

  /// An exhausted pool can also succeed, with a null pointer.
  bool ran_out(int status) const {
    return status == Call::kOutOfMemory ||
           (status == Call::kSuccess && request_.size > 0 && request_.out != nullptr && *request_.out == nullptr);
  }

  int try_everywhere() {
    int status = try_once();
    if (ran_out(status) && drain_quarantine(call_)) status = try_once();
    if (ran_out(status) && reclaim_pool_blocks(call_, call_.device())) status = try_once();
    return status;
  }

  int try_once() {
    if (!may_redirect_) return attempt_(padded_size());
    if (plan_.host_first && try_host()) return Call::kSuccess;
    if (device_has_room(call_, plan_, padded_size())) {
      const int status = attempt_(padded_size());
      if (!ran_out(status)) return status;
    }
    if (!plan_.host_first && try_host()) return Call::kSuccess;
    *request_.out = nullptr;
    // A capture forbids the host's allocation as it does the device's, and the program must hear of that.
    return Call::any_capture() ? attempt_(padded_size()) : Call::kOutOfMemory;
  }

  bool try_host() { return request_.redirected = allocate_redirected(call_, request_.out, padded_size()); }

  int retry() {
    const auto deadline = std::chrono::steady_clock::now() + options_.oom_retry;
    for (auto pause = std::chrono::milliseconds(1);; pause = std::min(2 * pause, std::chrono::milliseconds(50))) {
      const bool anything_held = nudge_streams(call_);
      std::this_thread::sleep_for(pause);
      const int status = try_everywhere();
      if (!ran_out(status) || !anything_held || std::chrono::steady_clock::now() >= deadline) return status;
    }
  }

  int record(int status) {
    Alloc alloc{
        .size = request_.size, .kind = request_.kind, .stream = request_.stream, .error = call_.error_of(status)};
    if (status == Call::kSuccess && request_.out != nullptr && request_.size > 0)
      alloc.address = Address::of(*request_.out);
    if (request_.redirected) {
      alloc.kind = MemoryKind::kDevice;
      alloc.redirected = true;
    }
    if (ran_out(status) && request_.kind != MemoryKind::kHost) {
      alloc.capacity = plan_.capacity();
      alloc.advice = advice();
    }
    if (padding_ > 0 && !alloc.address.is_null()) {
      paint_redzone({alloc.address, alloc.size}, padding_, alloc.redirected || alloc.kind != MemoryKind::kDevice);
    }
    call_.record(std::move(alloc));
    return status;
  }

  std::string advice() const {
    if (may_redirect_) return budget_advice();
    if (!plan_.redirect || request_.kind == MemoryKind::kManaged) return "";
    return request_.kind == MemoryKind::kPool ? "a program's own pools, and allocations during a capture, cannot be "
                                                "served from system RAM; use hipMalloc or the default pool"
                                              : "blocks with special flags cannot be served from system RAM; allocate "
                                                "them first, or give the GPU a larger carve-out";
  }

  HipCall& call_;
  Request& request_;
  const std::function<int(size_t)>& attempt_;
  const Options& options_ = Call::options();
  DevicePlan plan_;
  bool may_redirect_;
  uint64_t padding_;
};

/// The block that the call has just been recorded as freeing.
std::optional<Block> freed_by(const HipCall& call, const void* pointer) {
  Recorder* recorder = Recorder::attached();
  if (recorder == nullptr) return std::nullopt;
  return recorder->inspect([&](Model& model) -> std::optional<Block> {
    const FreedBlock* freed = model.blocks.freed_at(Address::of(pointer));
    if (freed == nullptr || freed->free.seq != call.seq()) return std::nullopt;
    return Block{.range = freed->block.range,
                 .device = freed->block.device,
                 .kind = freed->block.kind,
                 .redirected = freed->block.redirected,
                 .backed = freed->block.backed};
  });
}

int really_free(HipCall& call, const Block& block, bool async) {
  const Range booked = unbook_redirected(block.range.address.pointer());
  // A redirected block is in no pool, so its free has to wait.
  const int status =
      async && block.redirected ? call.runtime().invoke("hipFree", block.range.address.pointer()) : call.forward();
  if (status != Call::kSuccess) book_redirected(booked);
  return status;
}

int free_under_policies(HipCall& call, void* pointer, std::optional<Handle> stream) {
  const bool async = stream.has_value();
  const Options& options = Call::options();
  // The program has freed this once, so the runtime would have refused.
  if ((options.quarantine > 0 && is_quarantined(pointer)) || is_held_pool_block(pointer))
    return call.runtime().refuse();
  const std::optional<Block> block = freed_by(call, pointer);
  if (!block) return call.forward();
  if (block->kind == MemoryKind::kPool) return free_pool_block(call, *block, stream);
  const Address address = block->range.address;
  const bool quarantine = block->kind <= MemoryKind::kManaged && block->range.size <= options.quarantine;
  if (!quarantine && !has_redzone(address)) return really_free(call, *block, async);

  const LastErrorKeeper last_error(call.runtime());
  const std::optional<int> waited =
      async && Call::any_capture() ? std::nullopt : wait_as_a_free_would(call, block->device);
  if (waited && *waited != Call::kSuccess) return *waited;
  if (!waited) forget_redzone(address);
  if (const auto written = inspect_redzone(address)) call.record(RedzoneWritten{address, *written});
  if (waited && quarantine) quarantine_block(call, block->range);
  last_error.restore();
  return waited && quarantine ? Call::kSuccess : really_free(call, *block, async);
}

}  // namespace

int allocate(HipCall& call, Request& request, const std::function<int(size_t)>& attempt) {
  return Allocation(call, request, attempt).perform();
}

int release(HipCall& call, void* pointer, std::optional<Handle> stream) {
  const Options& options = Call::options();
  const bool plain = options.quarantine == 0 && options.redzone == 0 && !is_redirected(pointer) && !pools_are_in_use();
  const Free free{Address::of(pointer), stream, false, !stream && call.runtime().is_version_7_or_later()};
  const int status =
      call.submit(Free(free), [&] { return plain ? call.forward() : free_under_policies(call, pointer, stream); });
  // For memory whose release the HSA hooks do not see.
  if (status == Call::kSuccess && !stream) hold_address(Address::of(pointer));
  return status;
}

int reset_device(HipCall& call) {
  drain_quarantine(call);
  forget_fill_values(call);
  forget_all_pools(call);
  // The runtime takes these for the host's and would keep them, but to the program they are the device's.
  std::vector<Address> redirected;
  if (Recorder* recorder = Recorder::attached()) {
    recorder->inspect([&](const Model& model) {
      for (const Block& block : model.blocks.live()) {
        if (block.device != call.device() || block.runtime != call.runtime().index() ||
            block.kind != MemoryKind::kDevice)
          continue;
        forget_redzone(block.range.address);
        if (block.redirected) redirected.push_back(block.range.address);
      }
    });
  }
  return call.submit(DeviceReset{}, [&] {
    for (const Address address : redirected) {
      unbook_redirected(address.pointer());
      call.runtime().invoke("hipFree", address.pointer());
    }
    return call.forward();
  });
}

}  // namespace hipsentry
