// One GPU's view of memory. Its queues, kernels and copies reach everything through this.
#pragma once

#include <atomic>
#include <span>
#include <string>

#include "tests/simgpu/physical_memory.h"

namespace simgpu {

enum class Access : uint8_t { kRead, kWrite };

/// Thrown by an access that the page table does not allow.
struct PageFault {
  uint64_t address;
  Access access;
  bool present;
};

/// Not thread-safe.
class PageTable {
 public:
  struct Entry {
    uint64_t size = 0;
    char* bytes = nullptr;
    std::shared_ptr<Buffer> buffer;  ///< Null for shared virtual memory.
    bool writable = true;
    bool present = true;
    bool gpu_only = false;  ///< Whatever the CPU has at these addresses, it is not this memory.
  };

  /// False if a buffer is mapped there already. Shared virtual memory gives way.
  bool map(uint64_t address, Entry entry);
  void unmap(uint64_t address, uint64_t size);
  void unmap_shared_virtual_memory(uint64_t address, uint64_t size);

  /// The entry that has the address, with its start. Null if there is none.
  std::pair<const uint64_t, Entry>* find(uint64_t address);

  /// The start of the range, as far as it is in one piece.
  std::span<char> translate(uint64_t address, uint64_t size, Access access);

  std::string read(uint64_t address, uint64_t size);
  void write(uint64_t address, std::string_view bytes);
  void copy(uint64_t destination, uint64_t source, uint64_t size);
  void fill(uint64_t destination, uint64_t size, std::string_view pattern);

  template <class T>
  T get(uint64_t address) {
    T value;
    std::memcpy(&value, read(address, sizeof value).data(), sizeof value);
    return value;
  }

  /// For a word that the CPU uses at the same time.
  template <class T>
  std::atomic_ref<T> shared(uint64_t address, Access access = Access::kWrite) {
    return std::atomic_ref<T>(*reinterpret_cast<T*>(translate(address, sizeof(T), access).data()));
  }

 private:
  using Entries = std::map<uint64_t, Entry>;

  /// Splits the entries at both ends of the range, and returns those inside it.
  std::pair<Entries::iterator, Entries::iterator> isolate(uint64_t address, uint64_t size);

  Entries entries_;
};

}  // namespace simgpu
