// A stand-in for PyTorch's libc10_hip, which no package here provides: a caching allocator over the real HIP, with the
// names and the layout that the shim relies on. tests/gpu has the same cases for the real one.
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <set>

extern "C" int hipMalloc(void** out, size_t size);

#pragma GCC visibility push(default)
namespace c10 {

struct Device {
  int8_t type = 6;
  int8_t index = 0;
};

struct DataPtr {
  void* data;
  std::unique_ptr<void, void (*)(void*)> context;
  Device device;
};

void reportMemoryUsageToProfiler(void* pointer, int64_t size, size_t allocated, size_t reserved, Device device);

struct Allocator {
  virtual ~Allocator() = default;
  virtual DataPtr allocate(size_t size) = 0;
  virtual bool is_simple_data_ptr(const DataPtr& pointer) const { return pointer.data == pointer.context.get(); }
  virtual auto raw_deleter() const -> void (*)(void*) = 0;
};

namespace hip {

struct HIPStream {
  Device device;
  int64_t id;
  void* stream() const;
};

void* HIPStream::stream() const { return reinterpret_cast<void*>(id); }

namespace {

void* current_stream = nullptr;
bool in_private_pool = false;

constexpr size_t kSegment = 2 << 20;
constexpr size_t kPiece = 64 << 10;

using Pool = std::set<char*>;

Pool& current_pool() {
  static std::map<std::pair<void*, bool>, Pool> pools;
  return pools[{current_stream, in_private_pool}];
}

std::map<void*, Pool*>& live_pieces() {
  static std::map<void*, Pool*> pieces;
  return pieces;
}

void give_back(void* piece) {
  if (piece == nullptr) return;
  live_pieces().at(piece)->insert(static_cast<char*>(piece));
  live_pieces().erase(piece);
  reportMemoryUsageToProfiler(piece, -int64_t{kPiece}, 0, 0, {});
}

}  // namespace

/// No tensor may be larger than a piece.
struct NativeCachingAllocator final : Allocator {
  DataPtr allocate(size_t size) override {
    if (size == 0) return {nullptr, {nullptr, give_back}, {}};
    Pool& pool = current_pool();
    if (void* segment = nullptr; pool.empty() && hipMalloc(&segment, kSegment) == 0) {
      for (size_t offset = 0; offset < kSegment; offset += kPiece) pool.insert(static_cast<char*>(segment) + offset);
    }
    char* piece = pool.extract(pool.begin()).value();
    live_pieces()[piece] = &pool;
    reportMemoryUsageToProfiler(piece, kPiece, 0, 0, {});
    return {piece, {piece, give_back}, {}};
  }

  auto raw_deleter() const -> void (*)(void*) override { return give_back; }
};

namespace HIPCachingAllocator {
Allocator* allocator = nullptr;
}

HIPStream getCurrentHIPStream(int8_t /*device*/) { return {{}, reinterpret_cast<int64_t>(current_stream)}; }

int8_t device_count_ensure_non_zero() {
  if (HIPCachingAllocator::allocator == nullptr) HIPCachingAllocator::allocator = new NativeCachingAllocator;
  return 1;
}

}  // namespace hip
}  // namespace c10

// The scenarios use these, as PyTorch's raw_allocate and raw_deallocate.
extern "C" {

void* make_tensor(size_t size, void* stream, bool in_private_pool) {
  c10::hip::device_count_ensure_non_zero();
  c10::hip::current_stream = stream;
  c10::hip::in_private_pool = in_private_pool;
  return c10::hip::HIPCachingAllocator::allocator->allocate(size).context.release();
}

void drop_tensor(void* tensor) { c10::hip::HIPCachingAllocator::allocator->raw_deleter()(tensor); }
}
#pragma GCC visibility pop
