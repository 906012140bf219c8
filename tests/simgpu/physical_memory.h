// The memory that the driver hands out, which is one sparse file for each process.
//
// Every descriptor that the runtime gets from the driver is that file, opened again, so the runtime's own mmap calls
// simply work. The descriptor's file position says what it stands for: /dev/kfd, a render node or a shared buffer.
#pragma once

#include <sys/types.h>

#include <array>
#include <map>
#include <memory>

#include "tests/simgpu/machine.h"

namespace simgpu {

/// What the driver calls a buffer object.
struct Buffer {
  /// Lies in the page before the buffer's memory, where another process can read it.
  struct Label {
    uint64_t size;
    uint64_t offset;  ///< In the file.
    size_t gpu;
    uint32_t flags;                  ///< KFD_IOC_ALLOC_MEM_FLAGS_*.
    std::array<char, 512> metadata;  ///< ROCr's, which an importer compares with its IPC handle.
  };

  uint64_t size = 0;
  size_t gpu = 0;
  uint32_t flags = 0;
  char* bytes = nullptr;
  Label* label = nullptr;  ///< Null for the program's own memory, which cannot be shared.
  bool imported = false;
};

/// Not thread-safe.
class PhysicalMemory {
 public:
  static constexpr off_t kKfdPosition = 1;  ///< A render node's position is its minor number.

  /// Where a GPU's doorbells are in the file. ROCr 5.2 takes the low 32 bits for the place within their page.
  static constexpr uint64_t doorbells_of(size_t gpu) { return (gpu + 1) << 32; }

  PhysicalMemory();

  /// Null if there is no room.
  std::shared_ptr<Buffer> allocate(uint64_t size, size_t gpu, uint32_t flags);
  uint64_t available(size_t gpu) const { return machine().gpus[gpu].memory - used_[gpu]; }

  int file() const { return file_; }
  bool is_file(int descriptor) const;
  int open_at(off_t position) const;

  /// The buffer that a descriptor from `open_at` stands for, in this process or another. Null if there is none.
  std::shared_ptr<Buffer> buffer_of(int descriptor) const;

 private:
  void release(const Buffer& buffer);

  int file_;
  char* view_;
  uint64_t unused_offset_ = doorbells_of(machine().gpus.size());  ///< No offset is used twice.
  std::vector<uint64_t> used_ = std::vector<uint64_t>(machine().gpus.size());
  std::map<uint64_t, std::weak_ptr<Buffer>> by_offset_;
};

/// Opens a process's descriptor again, with a position of its own.
int reopen(pid_t process, int descriptor, off_t position);

/// Closes the descriptor, and returns a copy whose number is above those that test programs close and reuse.
int move_out_of_the_way(int descriptor);

bool cpu_can_read(const void* address);

}  // namespace simgpu
