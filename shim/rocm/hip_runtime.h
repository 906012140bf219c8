// A loaded copy of libamdhip64.
#pragma once

#include "shim/rocm/hip_functions.h"
#include "shim/rocm/hsa_runtime.h"

namespace hipsentry {

class HipRuntime final : public GpuRuntime {
 public:
  /// `system_root` is where /sys is.
  HipRuntime(const LoadedObject& library, const HsaRuntime& hsa, std::string system_root);

  const HipFunctions& functions() const { return hip_; }
  bool is_version_6_or_later() const { return major_version_ >= 6; }
  bool is_version_7_or_later() const { return major_version_ >= 7; }
  hip::MemoryTypes memory_types() const { return is_version_6_or_later() ? hip::kMemoryTypes6 : hip::kMemoryTypes5; }

  /// From ROCm 7 a failure stays the last error until it is read, so `restore_error` has to put the program's own back.
  /// The runtime cannot be told to do that. It is kept here, and the hooks of the two functions that ask give it out.
  static inline constinit thread_local int displaced_error = kSuccess;

  Error describe(int status) const override;
  int refuse() const override;
  int run_out_of_memory() const override;
  int save_error() const override;
  void restore_error(int saved) const override;
  bool has_unread_error() const override { return hip_.peek_at_last_error() != kSuccess; }

  int32_t current_device() const override;
  std::optional<DeviceFacts> describe_device(int32_t device) const override;
  void exchange_capture_mode(int& mode) const override { hip_.exchange_capture_mode(&mode); }

  bool shows_every_graph() const override { return true; }

  int free(Address block) const override;
  std::optional<int32_t> device_of(Address block) const override;
  bool copy_directly(void* destination, const void* source, size_t size) const override;
  std::optional<int> wait_as_a_free_would(int32_t device) const override;

  bool fill_directly(Range range, uint8_t value) const override { return hsa_.fill(range, value); }
  std::optional<Address> pin(Range memory) const override;
  int write_on_stream(Address place, uint32_t value, Handle stream) const override {
    return hip_.stream_write(stream, place.pointer(), value, 0);
  }
  void wait_on_stream(Handle stream, Handle event) const override { hip_.stream_wait(stream, event, 0); }

  bool allocate_in_system_ram(void** out, size_t size, HostMemory kind, int32_t device) const override;
  void* allocate(size_t size) const override;
  std::optional<uint64_t> free_memory() const override;
  int copy_on_stream(Range destination, const void* source, Handle stream) const override;
  int fill_on_stream(Range range, uint32_t value, size_t element, Handle stream) const override;
  int synchronize(Handle stream) const override { return hip_.stream_synchronize(stream); }

  void set_device(int32_t device) const override { hip_.set_device(device); }
  void release_last_command(Handle stream) const override;
  bool is_busy(Handle stream) const override { return hip_.stream_query(stream) == kNotReady; }
  bool has_failed() const override;

  std::optional<Handle> record_event(Handle stream) const override;
  bool has_happened(Handle event) const override { return hip_.event_query(event) == kSuccess; }
  void destroy_event(Handle event) const override { hip_.event_destroy(event); }

  bool pools_have_heaps() const override { return is_version_7_or_later(); }
  const void* current_pool(int32_t device) const override;
  uint64_t pool_attribute(const void* pool, PoolAttribute attribute) const override;
  void trim_pool(const void* pool) const override { hip_.trim_pool(pool, 0); }
  uint64_t real_size_of(Address block) const override;
  int free_on_stream(Address block, Handle stream) const override { return hip_.free_async(block.pointer(), stream); }

 private:
  std::optional<Handle> record_new_event(Handle stream, unsigned flags) const;

  int major_version_;  ///< Told by the library's exports, since asking it would change the last error.
  HipFunctions hip_;
  const HsaRuntime& hsa_;
  std::string system_root_;
};

}  // namespace hipsentry
