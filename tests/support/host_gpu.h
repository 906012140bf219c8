// What the unit tests build the memory policies over: the shim's own interfaces, served from host memory.
#pragma once

#include <map>
#include <mutex>
#include <random>
#include <set>
#include <thread>

#include "shim/memory/allocation.h"
#include "shim/memory/release.h"
#include "tests/support/story.h"

namespace hipsentry::test {

/// Each of four threads takes a hundred turns, with its number from 1 and random numbers that are seeded by that.
inline void take_turns_on_threads(const std::function<void(unsigned thread, std::mt19937& random)>& turn) {
  std::array<std::jthread, 4> threads;
  for (unsigned number = 1; number <= threads.size(); ++number) {
    threads[number - 1] = std::jthread([&turn, number] {
      std::mt19937 random(number);
      for (int round = 0; round < 100; ++round) turn(number, random);
    });
  }
}

/// Feeds the policies' events to a real checker. Thread-safe.
class StoryLog final : public EventLog {
 public:
  Caller caller() const override { return story_.caller; }
  uint64_t record_for_device(int32_t /*device*/, Event&& event) const override { return begin(std::move(event)); }

  /// Returns the call's sequence number.
  uint64_t begin(Event event) const {
    const std::lock_guard lock(mutex_);
    errors_ = errors_ + story_.begin(std::move(event));
    return story_.seq;
  }

  const Words& errors() const { return errors_; }
  const Finding& last_finding() const { return story_.last(); }

 private:
  void with_model(const std::function<void(Model&)>& read) const override {
    const std::lock_guard lock(mutex_);
    read(story_.checker.model());
  }

  mutable std::mutex mutex_;
  mutable Story story_;
  mutable Words errors_;
};

/// One device of 256 MiB with one pool. It keeps count, so that a test can see what a policy really did. Thread-safe.
class HostGpu final : public GpuRuntime, public GpuDriver {
 public:
  static constexpr uint64_t kCapacity = 256 * kMiB;
  static constexpr GpuId kId{7};

  HostGpu() = default;
  HostGpu(const HostGpu&) = delete;
  HostGpu& operator=(const HostGpu&) = delete;
  ~HostGpu();

  // Set these before use.
  bool apu = false;
  bool copies_fail = false;
  uint64_t guard_unit = kPageSize;
  std::function<void()> during_copy;
  /// While it is true, no event has happened, and no stream gets as far as to write a value.
  std::atomic<bool> busy = false;

  /// What the program's own allocation does.
  int malloc(void** out, size_t size) const;
  bool is_allocated(const void* block) const;
  uint64_t device_bytes() const;
  int events() const { return events_; }
  int waits() const { return waits_; }
  int stream_waits() const { return stream_waits_; }

  Error describe(int status) const override { return error_named(status, "failure"); }
  int32_t current_device() const override { return 0; }
  std::optional<DeviceFacts> describe_device(int32_t device) const override;
  void exchange_capture_mode(int& /*mode*/) const override {}
  int free(Address block) const override;
  bool copy_directly(void* destination, const void* source, size_t size) const override;
  std::optional<int> wait_as_a_free_would(int32_t device) const override;

  bool allocate_in_system_ram(void** out, size_t size, HostMemory kind, int32_t device) const override;
  void* allocate(size_t size) const override;
  std::optional<uint64_t> free_memory() const override { return kCapacity - device_bytes(); }
  int copy_on_stream(Range destination, const void* source, Handle stream) const override;
  int fill_on_stream(Range range, uint32_t value, size_t element, Handle stream) const override;

  std::function<void(Handle)> on_release_last_command;
  void release_last_command(Handle stream) const override { on_release_last_command(stream); }
  std::optional<Handle> record_event(Handle /*stream*/) const override {
    return Handle{static_cast<uint64_t>(++events_)};
  }
  bool has_happened(Handle /*event*/) const override { return !busy; }
  void destroy_event(Handle /*event*/) const override { --events_; }

  bool is_busy(Handle /*stream*/) const override { return busy; }
  bool fill_directly(Range range, uint8_t value) const override;
  std::optional<Address> pin(Range memory) const override { return memory.address; }
  int write_on_stream(Address place, uint32_t value, Handle stream) const override;
  void wait_on_stream(Handle /*stream*/, Handle /*event*/) const override { ++stream_waits_; }

  bool pools_have_heaps() const override { return true; }
  const void* current_pool(int32_t /*device*/) const override { return this; }
  uint64_t pool_attribute(const void* /*pool*/, PoolAttribute /*attribute*/) const override { return device_bytes(); }
  int free_on_stream(Address block, Handle /*stream*/) const override { return free(block); }

  std::optional<Capacity> capacity_of(GpuId /*gpu*/) const override { return Capacity{*free_memory(), kCapacity}; }
  void free_allocation(Address block) const override { free(block); }

 private:
  struct Allocated {
    size_t size;
    bool on_device;
  };

  void* map(size_t size, bool on_device) const;

  mutable std::mutex mutex_;
  mutable std::map<Address, Allocated> blocks_;
  mutable uint64_t device_bytes_ = 0;
  mutable std::atomic<int> events_ = 0;
  mutable std::atomic<int> waits_ = 0;
  mutable std::atomic<int> stream_waits_ = 0;
};

/// A program that allocates and frees as the hooks would.
class PolicyProgram {
 public:
  explicit PolicyProgram(const Options& options) : options_(options) {}

  /// Null if it fails.
  char* malloc(uint64_t size, std::optional<Handle> stream = {});
  int free(void* block, std::optional<Handle> stream = {});

 private:
  const Options options_;

 public:
  HostGpu gpu;
  StoryLog log;
  SharedPolicies shared{options_, gpu, log, 1};
  RuntimePolicies policies{options_, gpu, shared};
};

}  // namespace hipsentry::test
