#include "tests/simgpu/physical_memory.h"

#include <fcntl.h>
#include <linux/kfd_ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <string>

namespace simgpu {
namespace {

constexpr uint64_t kFileSize = uint64_t{16} << 40;

/// The simulation's own views lie far from where mmap puts the runtime's blocks, so that those lie as they would.
char* map_far_away(int descriptor, uint64_t offset, uint64_t size, uint64_t area) {
  void* wish = reinterpret_cast<void*>((2 + area) * kFileSize + offset);
  void* view =
      mmap(wish, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, descriptor, static_cast<off_t>(offset));
  if (view == MAP_FAILED) give_up("the GPU's memory cannot be mapped");
  madvise(view, size, MADV_DONTDUMP);
  madvise(view, size, MADV_DONTFORK);
  return static_cast<char*>(view);
}

Buffer* buffer_behind(char* label_page, bool imported) {
  auto* label = reinterpret_cast<Buffer::Label*>(label_page);
  return new Buffer{label->size, label->gpu, label->flags, label_page + kPageSize, label, imported};
}

}  // namespace

PhysicalMemory::PhysicalMemory() : file_(move_out_of_the_way(memfd_create("simgpu", MFD_CLOEXEC))) {
  if (ftruncate(file_, kFileSize) != 0) give_up("the GPU's memory cannot be made");
  view_ = map_far_away(file_, 0, kFileSize, 0);
}

std::shared_ptr<Buffer> PhysicalMemory::allocate(uint64_t size, size_t gpu, uint32_t flags) {
  const bool on_gpu = (flags & KFD_IOC_ALLOC_MEM_FLAGS_VRAM) != 0;
  if (size > (on_gpu ? available(gpu) : host_memory())) return nullptr;
  size = round_up(size, kPageSize);
  char* label_page = view_ + unused_offset_;
  const uint64_t offset = unused_offset_ + kPageSize;
  unused_offset_ = offset + size;
  if (unused_offset_ > kFileSize) give_up("the program has allocated more than 16 TiB in all");
  if (on_gpu) used_[gpu] += size;
  new (label_page) Buffer::Label{size, offset, gpu, flags, {}};
  std::shared_ptr<Buffer> buffer(buffer_behind(label_page, false), [this](const Buffer* unused) {
    release(*unused);
    delete unused;
  });
  by_offset_[offset] = buffer;
  return buffer;
}

void PhysicalMemory::release(const Buffer& buffer) {
  if ((buffer.flags & KFD_IOC_ALLOC_MEM_FLAGS_VRAM) != 0) used_[buffer.gpu] -= buffer.size;
  by_offset_.erase(buffer.label->offset);
  madvise(buffer.label, kPageSize + buffer.size, MADV_REMOVE);
}

bool PhysicalMemory::is_file(int descriptor) const {
  struct stat theirs {};
  struct stat ours {};
  return fstat(descriptor, &theirs) == 0 && fstat(file_, &ours) == 0 && theirs.st_dev == ours.st_dev &&
         theirs.st_ino == ours.st_ino;
}

int PhysicalMemory::open_at(off_t position) const { return reopen(getpid(), file_, position); }

std::shared_ptr<Buffer> PhysicalMemory::buffer_of(int descriptor) const {
  const auto offset = static_cast<uint64_t>(lseek(descriptor, 0, SEEK_CUR));
  if (is_file(descriptor)) {
    const auto own = by_offset_.find(offset);
    return own != by_offset_.end() ? own->second.lock() : nullptr;
  }
  Buffer::Label label{};
  const uint64_t label_offset = offset - kPageSize;
  if (pread(descriptor, &label, sizeof label, static_cast<off_t>(label_offset)) != sizeof label ||
      label.offset != offset)
    return nullptr;
  return {buffer_behind(map_far_away(descriptor, label_offset, kPageSize + label.size, 1), true),
          [](const Buffer* unused) {
            munmap(unused->label, kPageSize + unused->size);
            delete unused;
          }};
}

int reopen(pid_t process, int descriptor, off_t position) {
  const std::string path = "/proc/" + std::to_string(process) + "/fd/" + std::to_string(descriptor);
  const int again = openat(AT_FDCWD, path.c_str(), O_RDWR | O_CLOEXEC);
  if (again >= 0) lseek(again, position, SEEK_SET);
  return again;
}

int move_out_of_the_way(int descriptor) {
  const int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, 512);
  close(descriptor);
  return moved;
}

bool cpu_can_read(const void* address) {
  char byte = 0;
  const iovec into{&byte, 1};
  const iovec from{const_cast<void*>(address), 1};
  return process_vm_readv(getpid(), &into, 1, &from, 1, 0) == 1;
}

}  // namespace simgpu
