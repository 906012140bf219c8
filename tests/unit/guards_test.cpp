// Guards, poison and breadcrumbs, built on their own.
#include <random>
#include <thread>

#include "tests/support/catch.h"
#include "tests/support/host_gpu.h"

namespace hipsentry::test {
namespace {

constexpr Handle kFirst{0x100};
constexpr Handle kSecond{0x200};

/// A program that makes and drops tensors as PyTorch's allocator would under the hooks.
class TensorProgram : public PolicyProgram {
 public:
  struct Tensor {
    ManagedBlock block;
    uint64_t made;
    Address address() const { return block.range.address; }
  };

  TensorProgram() : PolicyProgram({.guard = Guard::kAfter}) {}

  Tensor make(uint64_t size, Handle stream = kFirst) {
    const ManagedBlock block = allocate_guarded_tensor(policies, log, size, stream).value();
    return {block, log.begin(TensorAlloc{block.range.address, size, true})};
  }

  void drop(const Tensor& tensor) {
    log.begin(TensorFree{tensor.address()});
    release_guarded_tensor(policies, log, tensor.block, tensor.made);
  }

  void fill(const Tensor& tensor, Handle stream) const { log.begin(Fill{{tensor.address(), 1}, 0, stream, true}); }
};

TEST_CASE("a guarded block touches its guard, and keeps the alignment of its size") {
  const uint64_t size = GENERATE(1U, 100U, 48U, 768U, 4096U, 5000U);
  PolicyProgram after({.guard = Guard::kAfter});
  const Address address = Address::of(after.malloc(size));
  CHECK((address + round_up(size, 16)).value % kPageSize == 0);
  CHECK(address.value % std::clamp<uint64_t>(size & -size, 16, 256) == 0);
  CHECK(after.free(address.pointer()) == kSuccess);
  CHECK(after.gpu.device_bytes() == 0);

  PolicyProgram before({.guard = Guard::kBefore});
  CHECK(Address::of(before.malloc(size)).value % kPageSize == 0);
}

TEST_CASE("a write between a tensor's end and its guard is found without a wait") {
  const bool overruns = GENERATE(true, false);
  TensorProgram program;
  const auto tensor = program.make(100);
  static_cast<char*>(tensor.address().pointer())[overruns ? 103 : 99] = 1;
  program.drop(tensor);
  program.policies.slack.finish(program.log);
  CHECK(program.gpu.waits() == 0);
  REQUIRE(program.log.errors() == (overruns ? Words{"out-of-bounds"} : Words{}));
  if (overruns) CHECK(program.log.last_finding().offset == 103);
}

TEST_CASE("a dropped tensor's memory is reused only when nothing else can name it") {
  TensorProgram program;
  const auto first = program.make(kPageSize);
  program.fill(first, kFirst);
  program.gpu.busy = true;

  SECTION("its own stream's work does not matter") {
    program.drop(first);
    CHECK(program.make(kPageSize, kSecond).address() != first.address());
    CHECK(program.make(kPageSize).address() == first.address());
  }
  SECTION("another stream's does, until it has finished") {
    program.log.begin(Launch{.kernel = KernelId{1}, .stream = kSecond});
    program.drop(first);
    CHECK(program.make(kPageSize).address() != first.address());
    program.gpu.busy = false;
    CHECK(program.make(kPageSize).address() == first.address());
    CHECK(program.gpu.events() == 0);
  }
  SECTION("and a graph does, until it is destroyed") {
    constexpr Handle kGraph{0x300};
    program.gpu.busy = false;
    program.log.begin(CaptureBegin{kFirst});
    program.fill(first, kFirst);
    program.log.begin(CaptureEnd{kFirst, kGraph});
    program.drop(first);
    CHECK(program.make(kPageSize).address() != first.address());
    program.log.begin(GraphDestroy{kGraph});
    program.make(kPageSize);
    CHECK(program.make(kPageSize).address() == first.address());
  }
  CHECK(program.log.errors().empty());
}

TEST_CASE("guards that waste too much are left off, and idle memory gives way to an allocation") {
  TensorProgram program;
  program.gpu.guard_unit = 2 * kMiB;
  std::vector<TensorProgram::Tensor> tensors;
  tensors.reserve(8);
  for (int i = 0; i < 8; ++i) tensors.push_back(program.make(16));
  CHECK_FALSE(allocate_guarded_tensor(program.policies, program.log, 16, kFirst));
  for (const auto& tensor : tensors) program.drop(tensor);
  CHECK(program.gpu.device_bytes() == 16 * kMiB);
  CHECK(program.malloc(HostGpu::kCapacity) != nullptr);
}

TEST_CASE("a stream that gets another's new block waits once for its poison") {
  PolicyProgram program({.poison = true});
  CHECK(program.malloc(100)[99] == '\xff');
  const char* block = program.malloc(100, kFirst);
  CHECK(block[0] == '\xff');
  const std::array named = {Address::of(block)};
  program.policies.before_work(program.log, kFirst, named);
  CHECK(program.gpu.stream_waits() == 0);
  program.policies.before_work(program.log, kSecond, named);
  program.policies.before_work(program.log, kSecond, named);
  CHECK(program.gpu.stream_waits() == 1);
}

TEST_CASE("breadcrumbs name the first launch that did not finish") {
  PolicyProgram program({.deep = true});
  StackId stuck{};
  for (uint32_t kernel = 1; kernel <= 5; ++kernel) {
    program.gpu.busy = kernel >= 3;
    const uint64_t seq = program.log.begin(Launch{.kernel = KernelId{kernel}, .stream = kFirst});
    program.policies.after_work(program.log, kFirst, seq);
    if (kernel == 3) stuck = program.log.ask(StackId{}, [](const Model& model) { return model.summary.last.stack; });
  }
  program.policies.breadcrumbs.report(program.log);
  program.log.begin(Fault{.no_address = true, .cause = FaultCause::kTrap});
  CHECK(program.log.last_finding().use == stuck);
}

TEST_CASE("threads that make and drop guarded tensors never share one") {
  TensorProgram program;
  std::atomic<int> shared = 0;
  take_turns_on_threads([&](unsigned thread, std::mt19937& random) {
    const Handle stream{thread << 8};
    const auto tensor = program.make(1 + random() % (3 * kPageSize), stream);
    volatile char* first = static_cast<char*>(tensor.address().pointer());
    *first = static_cast<char>(thread);
    program.fill(tensor, stream);
    if (*first != static_cast<char>(thread)) ++shared;
    program.drop(tensor);
  });
  CHECK(shared == 0);
  CHECK(program.log.errors().empty());
  program.policies.slots.drain(program.log);
  CHECK(program.gpu.device_bytes() == 0);
}

}  // namespace
}  // namespace hipsentry::test
