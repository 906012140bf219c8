// What the recorder and the memory policies need of a GPU runtime, whoever makes it.
#pragma once

#include <string>

#include "shim/gpu/gpu_driver.h"
#include "shim/gpu/status.h"
#include "tracer/system/options.h"

namespace hipsentry {

struct DeviceFacts {
  std::string name;
  std::string architecture;
  uint64_t total = 0;
  std::string apu_according_to;  ///< Empty unless it is an APU.
  std::string never_redirected;  ///< Why no option can serve this device from system RAM, if that is so.
  std::optional<GpuId> gpu;
  uint64_t chunk = 0;           ///< As in DeviceFound.
  uint64_t guard_unit = 0;      ///< Guarded memory comes in multiples of this. Zero if there can be none.
  std::string runtime_version;  ///< ROCm's, such as "7.2".
};

/// The numbers are HIP's and CUDA's.
enum class PoolAttribute : int { kReleaseThreshold = 4, kReserved, kReservedPeak, kUsed, kUsedPeak };

constexpr int kDeviceOfPointer = 9;  ///< An attribute of a pointer, in both too.

/// A loaded copy of a runtime. Its calls go past the hooks and are not recorded. Thread-safe.
///
/// Up to ROCm 6.4 every call sets the thread's last error. So make these calls before the program's own, or else
/// between `save_error` and `restore_error`.
class GpuRuntime {
 public:
  // --- Errors

  /// Leaves the last error alone.
  virtual Error describe(int status) const = 0;
  std::optional<Error> error_of(int status) const {
    return status == kSuccess ? std::nullopt : std::optional(describe(status));
  }

  /// These fail a call that is not forwarded. Each returns its error, and makes that the last one.
  virtual int refuse() const { return kInvalidValue; }
  virtual int run_out_of_memory() const { return kOutOfMemory; }

  /// `restore_error` leaves the last error as one successful call after `save_error` would have.
  virtual int save_error() const { return kSuccess; }
  virtual void restore_error(int /*saved*/) const {}
  /// Whether the program has yet to read an error.
  virtual bool has_unread_error() const { return false; }

  // --- Devices

  virtual int32_t current_device() const = 0;
  virtual std::optional<DeviceFacts> describe_device(int32_t device) const = 0;

  /// Whether a call whose default stream is the thread's own still means the null stream by the legacy handle.
  virtual bool honours_legacy_stream() const { return false; }

  /// Sets the thread's capture mode, which says what it may do while a stream is being captured, and gives the old one.
  virtual void exchange_capture_mode(int& mode) const = 0;

  /// Whether each graph that is not an executable one comes from a call that is hooked.
  virtual bool shows_every_graph() const { return false; }

  // --- Blocks

  /// Frees a block of any kind, as the program's own free would.
  virtual int free(Address block) const = 0;
  /// The device whose memory it is.
  virtual std::optional<int32_t> device_of(Address /*block*/) const { return std::nullopt; }
  /// Copies between the host and a device and waits for that alone. It involves none of the program's streams.
  virtual bool copy_directly(void* destination, const void* source, size_t size) const = 0;
  /// Waits exactly as the free of a block on the device would, and during a capture fails exactly as that would.
  /// Nothing if that cannot be done now.
  virtual std::optional<int> wait_as_a_free_would(int32_t device) const = 0;

  // --- For guards, poison and breadcrumbs

  /// Whether the program's own allocation, of a whole number of guard units, has unmapped addresses on both sides.
  virtual bool leaves_gaps_around_blocks() const { return true; }
  /// Gives memory on the current device, with unmapped addresses on both sides.
  virtual int allocate_between_gaps(void** out, size_t size) const {
    return (*out = allocate(size)) != nullptr ? kSuccess : kOutOfMemory;
  }
  /// It waits as the program's own free would.
  virtual int free_between_gaps(Range memory, int32_t /*device*/) const { return free(memory.address); }
  /// Like `copy_directly`.
  virtual bool fill_directly(Range /*range*/, uint8_t /*value*/) const { return false; }
  /// Lets every device reach the host memory, and returns the address that a stream's work is to name.
  virtual std::optional<Address> pin(Range /*memory*/) const { return std::nullopt; }
  /// The value arrives once the stream's earlier work has finished.
  virtual int write_on_stream(Address /*place*/, uint32_t /*value*/, Handle /*stream*/) const { return kNotSupported; }
  virtual bool waits_before_destroying_stream() const { return true; }
  virtual void wait_on_stream(Handle /*stream*/, Handle /*event*/) const {}
  /// These two are about the current device.
  virtual void* allocate(size_t /*size*/) const { return nullptr; }
  virtual std::optional<uint64_t> free_memory() const { return std::nullopt; }
  virtual int copy_on_stream(Range /*destination*/, const void* /*source*/, Handle /*stream*/) const {
    return kNotSupported;
  }
  /// An element has 1, 2 or 4 bytes.
  virtual int fill_on_stream(Range /*range*/, uint32_t /*value*/, size_t /*element*/, Handle /*stream*/) const {
    return kNotSupported;
  }
  virtual int synchronize(Handle /*stream*/) const { return kNotSupported; }

  // --- For the redirect. A runtime whose devices are never redirected can leave these out.

  virtual bool allocate_in_system_ram(void** /*out*/, size_t /*size*/, HostMemory /*kind*/, int32_t /*device*/) const {
    return false;
  }

  // --- For retries, and the hold of pool blocks. Without a current pool, no block is held.

  virtual void set_device(int32_t /*device*/) const {}
  /// A stream keeps its last command, and with it the blocks that the command used. This makes it let go of them.
  virtual void release_last_command(Handle /*stream*/) const {}
  virtual bool is_busy(Handle /*stream*/) const { return false; }
  /// Whether every call now fails, because the GPU has.
  virtual bool has_failed() const { return false; }

  /// A new event behind the stream's work, or nothing if the runtime refuses.
  virtual std::optional<Handle> record_event(Handle /*stream*/) const { return std::nullopt; }
  virtual bool has_happened(Handle /*event*/) const { return true; }
  virtual void destroy_event(Handle /*event*/) const {}

  /// Whether pools cut their blocks from a heap of their own. The plain free of such a block waits for nothing.
  virtual bool pools_have_heaps() const { return false; }
  virtual const void* current_pool(int32_t /*device*/) const { return nullptr; }
  virtual uint64_t pool_attribute(const void* /*pool*/, PoolAttribute /*attribute*/) const { return 0; }
  /// Makes the pool give up all the memory that it can.
  virtual void trim_pool(const void* /*pool*/) const {}
  /// A pool may answer a small request with a larger block. Zero if the runtime cannot say.
  virtual uint64_t real_size_of(Address /*block*/) const { return 0; }
  virtual int free_on_stream(Address /*block*/, Handle /*stream*/) const { return kNotSupported; }

 protected:
  ~GpuRuntime() = default;
};

/// Hides the failures of the shim's own calls from the program's last error.
class SavedError {
 public:
  explicit SavedError(const GpuRuntime& gpu) : gpu_(gpu), saved_(gpu.save_error()) {}
  void restore() const { gpu_.restore_error(saved_); }

 private:
  const GpuRuntime& gpu_;
  int saved_;
};

/// While it lives, this thread's allocations, frees and waits break no capture.
class RelaxedCapture {
 public:
  explicit RelaxedCapture(const GpuRuntime& gpu) : gpu_(gpu) { gpu_.exchange_capture_mode(mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { gpu_.exchange_capture_mode(mode_); }

  static constexpr int kMode = 2;

 private:
  const GpuRuntime& gpu_;
  int mode_ = kMode;
};

/// Makes another device the thread's current one for a while.
class OnDevice {
 public:
  OnDevice(const GpuRuntime& gpu, int32_t current, int32_t wanted) : gpu_(gpu), before_(current), wanted_(wanted) {
    if (wanted_ != before_) gpu_.set_device(wanted_);
  }
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;
  ~OnDevice() {
    if (wanted_ != before_) gpu_.set_device(before_);
  }

 private:
  const GpuRuntime& gpu_;
  int32_t before_;
  int32_t wanted_;
};

}  // namespace hipsentry
