// The copy engine's packets, as ROCr writes them for GPUs up to gfx11.
#include "tests/simgpu/driver.h"

namespace simgpu {
namespace {

enum class Operation : uint8_t {
  kNothing = 0,
  kCopy = 1,
  kFence = 5,
  kInterrupt = 6,
  kPoll = 8,
  kAtomicAdd = 10,
  kFill = 11,
  kTimestamp = 13,
  kFlushCaches = 17,
};

/// A packet in the ring, by its 32-bit words.
struct SdmaPacket {
  PageTable& memory;
  const kfd_ioctl_create_queue_args& ring;
  uint64_t position;

  uint32_t word(uint64_t index) const {
    return memory.get<uint32_t>(ring.ring_base_address + (position + index * sizeof(uint32_t)) % ring.ring_size);
  }
  uint64_t bits(uint64_t index, int first, int count) const { return word(index) >> first & ((1U << count) - 1); }
  uint64_t address(uint64_t index) const { return uint64_t{word(index + 1)} << 32 | word(index); }
};

/// Places and pitches count elements. Pitches and extents are stored as one less than they are.
void copy_box(const SdmaPacket& packet) {
  struct Side {
    uint64_t start, row_pitch, slice_pitch;
  };
  const uint64_t element = uint64_t{1} << packet.bits(0, 29, 3);
  const auto side_at = [&](uint64_t index) {
    const uint64_t row_pitch = (packet.bits(index + 3, 13, 19) + 1) * element;
    const uint64_t slice_pitch = (packet.bits(index + 4, 0, 28) + 1) * element;
    return Side{packet.address(index) + packet.bits(index + 2, 0, 14) * element +
                    packet.bits(index + 2, 16, 14) * row_pitch + packet.bits(index + 3, 0, 11) * slice_pitch,
                row_pitch, slice_pitch};
  };
  const Side from = side_at(1);
  const Side to = side_at(6);
  const uint64_t width = (packet.bits(11, 0, 14) + 1) * element;
  const uint64_t rows = packet.bits(11, 16, 14) + 1;
  const uint64_t slices = packet.bits(12, 0, 11) + 1;
  for (uint64_t slice = 0; slice < slices; ++slice) {
    for (uint64_t row = 0; row < rows; ++row) {
      packet.memory.copy(to.start + slice * to.slice_pitch + row * to.row_pitch,
                         from.start + slice * from.slice_pitch + row * from.row_pitch, width);
    }
  }
}

/// Returns the packet's length in words, or 0 if it is still waiting.
uint64_t carry_out(const SdmaPacket& packet, Events& events) {
  PageTable& memory = packet.memory;
  switch (static_cast<Operation>(packet.bits(0, 0, 8))) {
    case Operation::kNothing:
      return 1 + packet.bits(0, 16, 14);
    case Operation::kCopy:
      if (packet.bits(0, 8, 8) != 0) {
        copy_box(packet);
        return 13;
      }
      memory.copy(packet.address(5), packet.address(3), packet.bits(1, 0, 30) + 1);
      return 7;
    case Operation::kFence:
      memory.shared<uint32_t>(packet.address(1)) = packet.word(3);
      return 4;
    case Operation::kInterrupt:
      events.set(static_cast<uint32_t>(packet.bits(1, 0, 28)));
      return 2;
    case Operation::kPoll:
      // A poll of a register flushes a cache. One of memory waits for a value, and ROCr asks only for equality.
      if (packet.bits(0, 31, 1) == 0) return 6;
      return (memory.shared<uint32_t>(packet.address(1), Access::kRead) & packet.word(4)) == packet.word(3) ? 6 : 0;
    case Operation::kAtomicAdd:
      memory.shared<uint64_t>(packet.address(1)) += packet.address(3);
      return 8;
    case Operation::kFill: {
      const uint32_t value = packet.word(3);
      memory.fill(packet.address(1), (packet.bits(4, 2, 20) + 1) * sizeof value,
                  {reinterpret_cast<const char*>(&value), sizeof value});
      return 5;
    }
    case Operation::kTimestamp:
      memory.shared<uint64_t>(packet.address(1)) = gpu_ticks();
      return 3;
    case Operation::kFlushCaches:
      return 5;
  }
  give_up("the copy engine has no operation " + std::to_string(packet.bits(0, 0, 8)));
}

class CopyQueue final : public Queue {
 public:
  using Queue::Queue;

  bool step(Driver& driver, PageTable& memory) override {
    const auto read_position = memory.shared<uint64_t>(setup.read_pointer_address);
    if (read_position >= memory.shared<uint64_t>(setup.write_pointer_address)) return false;
    const uint64_t words = carry_out({memory, setup, read_position}, driver.events);
    read_position += words * sizeof(uint32_t);
    return words != 0;
  }
};

}  // namespace

std::unique_ptr<Queue> make_copy_queue(size_t gpu, const kfd_ioctl_create_queue_args& args) {
  return std::make_unique<CopyQueue>(gpu, args);
}

}  // namespace simgpu
