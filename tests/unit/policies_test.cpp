// Each memory policy, built on its own.
#include <dlfcn.h>
#include <sys/mman.h>

#include <random>
#include <thread>

#include "shim/cuda/cuda_driver.h"
#include "shim/memory/teardown.h"
#include "tests/support/catch.h"
#include "tests/support/host_gpu.h"

namespace hipsentry::test {
namespace {

constexpr Handle kStream{0x100};
constexpr Handle kOtherStream{0x200};

TEST_CASE("with the default options, a block is allocated and freed and nothing else happens") {
  PolicyProgram program({});
  char* block = program.malloc(3 * kMiB);
  CHECK(program.gpu.device_bytes() == 3 * kMiB);
  CHECK_FALSE(program.shared.blocks.find(Address::of(block)));
  CHECK(program.free(block) == kSuccess);
  CHECK(program.gpu.device_bytes() == 0);
  CHECK(program.gpu.waits() == 0);
}

TEST_CASE("the quarantine keeps the latest blocks, refuses a second free, and gives way to an allocation") {
  PolicyProgram program({.hold_addresses = 0, .quarantine = 128 * kMiB});
  const std::array blocks = {program.malloc(64 * kMiB), program.malloc(64 * kMiB), program.malloc(64 * kMiB)};
  for (char* block : blocks) CHECK(program.free(block) == kSuccess);
  CHECK_FALSE(program.gpu.is_allocated(blocks[0]));
  CHECK(program.gpu.device_bytes() == 128 * kMiB);
  CHECK(program.gpu.waits() == 3);
  CHECK(program.log.errors().empty());

  CHECK(program.free(blocks[2]) == kInvalidValue);
  CHECK(program.gpu.is_allocated(blocks[2]));
  CHECK(program.log.errors() == Words{"double-free"});

  CHECK(program.malloc(200 * kMiB) != nullptr);
  CHECK(program.gpu.device_bytes() == 200 * kMiB);
}

TEST_CASE("the quarantine frees nothing during a capture, and goes on once that has ended with its stream") {
  PolicyProgram program({.quarantine = kMiB});
  program.log.begin(CaptureBegin{kStream});
  for (int i = 0; i < 4; ++i) program.free(program.malloc(kMiB));
  CHECK(program.gpu.device_bytes() == 4 * kMiB);
  program.log.begin(GENERATE(Event(StreamDestroy{kStream}), Event(DeviceReset{})));
  program.free(program.malloc(kMiB));
  CHECK(program.gpu.device_bytes() == kMiB);
}

TEST_CASE("a red zone shows the first byte that was written behind its block") {
  const bool overruns = GENERATE(true, false);
  PolicyProgram program(
      {.redirect = GENERATE(Redirect::kNever, Redirect::kAlways), .host_limit = kMiB, .redzone = 256});
  char* block = program.malloc(1000);
  block[overruns ? 1009 : 999] = 1;
  CHECK(program.free(block) == kSuccess);
  CHECK_FALSE(program.gpu.is_allocated(block));
  CHECK_FALSE(program.shared.blocks.find(Address::of(block)));
  REQUIRE(program.log.errors() == (overruns ? Words{"out-of-bounds"} : Words{}));
  if (overruns) CHECK(program.log.last_finding().offset == 1009);
}

TEST_CASE("an APU fills its device, then its budget in system RAM, and a free gives that back") {
  const Folder no_limits;  // As the system's root, it says nothing of RAM.
  PolicyProgram program({.host_limit = 100 * kMiB, .system_root = no_limits.path()});
  program.gpu.apu = true;
  const auto is_redirected = [&](const char* block) { return program.shared.blocks.is_redirected(block); };
  CHECK_FALSE(is_redirected(program.malloc(160 * kMiB)));
  char* on_host = program.malloc(64 * kMiB);  // It would fit, but for the runtime's reserve.
  CHECK(is_redirected(on_host + 64 * kMiB - 1));
  CHECK(program.shared.ram.room() == 36 * kMiB);

  CHECK(program.malloc(64 * kMiB) == nullptr);
  CHECK_THAT(program.log.last_finding().related.back().text, contains("of which 36 MiB can still be had"));

  CHECK(program.free(on_host) == kSuccess);
  CHECK(program.shared.ram.room() == 100 * kMiB);
  on_host = program.malloc(64 * kMiB);
  CHECK(prepare_for_reset(program.policies, program.log) == std::vector{Address::of(on_host)});
  CHECK(program.shared.ram.room() == 100 * kMiB);
}

TEST_CASE("fills of redirected blocks leave the gaps between rows, and leak no memory") {
  PolicyProgram program({});
  std::vector<uint32_t> words(64);
  const auto fill = [&](PitchedMemory memory, Extent extent) {
    return program.policies.fills.fill(program.log, {memory.box(extent), 0x01020304, kStream, true}, memory, extent);
  };
  const auto fill_all = [&] { return fill({words.data()}, {256, 1, 1}); };

  SECTION("rows") {
    CHECK(fill({words.data(), 16}, {4, 16, 1}) == kSuccess);
    CHECK(std::count(words.begin(), words.end(), 0x01020304) == 16);
    CHECK(words[60] == 0x01020304);
  }
  SECTION("a second fill of the value, while the first is making its block") {
    program.gpu.during_copy = [&] { CHECK(fill_all() == std::nullopt); };
    CHECK(fill_all() == kSuccess);
    CHECK(words == std::vector<uint32_t>(64, 0x01020304));
    CHECK(program.gpu.device_bytes() == 4 * kMiB);
    prepare_for_reset(program.policies, program.log);
  }
  SECTION("a block that cannot be filled with the value") {
    program.gpu.copies_fail = true;
    CHECK(fill_all() == std::nullopt);
  }
  CHECK(program.gpu.device_bytes() == 0);
}

TEST_CASE("a retry makes the streams let go of freed blocks, and ends when the runtime holds none") {
  PolicyProgram program({.oom_retry = std::chrono::minutes(1)});
  void* kept = program.gpu.allocate(200 * kMiB);
  const Range range{Address::of(kept), 200 * kMiB};
  program.log.begin(DriverAlloc{range.address, range.size});
  program.log.begin(Alloc{range.address, range.size});
  program.log.begin(Fill{{range.address, 8}, 0, kStream, true});
  program.log.begin(Return{program.log.begin(Free{range.address})});
  std::vector<Handle> released;
  program.gpu.on_release_last_command = [&](Handle stream) {
    released.push_back(stream);
    program.gpu.free(range.address);
    program.log.begin(DriverFree{range.address});
  };
  CHECK(program.malloc(100 * kMiB) != nullptr);
  CHECK(program.malloc(200 * kMiB) == nullptr);
  CHECK(released == std::vector{kStream});
}

TEST_CASE("the addresses of the latest freed blocks are kept from reuse") {
  PolicyProgram program({.hold_addresses = 2});
  const std::array blocks = {program.malloc(kMiB), program.malloc(kMiB), program.malloc(kMiB)};
  for (char* block : blocks) {
    program.free(block);
    program.shared.addresses.hold(Address::of(block));
  }
  const auto holder_of = [&](const char* block) { return program.log.freed_at(Address::of(block))->held_by; };
  CHECK(holder_of(blocks[0]) == HeldBy::kNobody);
  CHECK(holder_of(blocks[1]) == HeldBy::kAddressHold);
  CHECK(mmap(blocks[2], kMiB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != blocks[2]);
}

TEST_CASE("small blocks are held within their budget, and give way when the driver has no memory") {
  const bool last_is_programs = GENERATE(true, false);  // Otherwise it is the runtime's own.
  constexpr uint64_t kChunk = 1024 * kMiB;              // Wherever the blocks land, they are in two at most.
  PolicyProgram program({.hold_memory = 16 * kPageSize});
  SmallBlockHold& hold = program.shared.small_blocks;
  std::vector<void*> blocks;
  for (int i = 0; i < 5; ++i) {
    const Range range{Address::of(blocks.emplace_back(program.gpu.allocate(4 * kPageSize))), 4 * kPageSize};
    program.log.begin(DriverAlloc{range.address, range.size});
    hold.note_allocation({HostGpu::kId, HostGpu::kCapacity, kChunk}, range);
    if (i < 4 || last_is_programs) program.log.begin(Alloc{range.address, range.size});
  }
  for (void* block : blocks) {
    program.log.begin(Free{Address::of(block)});
    CHECK(hold.hold(Address::of(block)) == (block != blocks[4] || last_is_programs));
  }
  CHECK(hold.is_held(blocks[0]) == !last_is_programs);
  CHECK(hold.is_held(static_cast<char*>(blocks[1]) + 100));
  CHECK(hold.taken(HostGpu::kId) >= kChunk);

  const auto needs_held_memory = [&] { return program.gpu.is_allocated(blocks[3]) ? kOutOfMemory : kSuccess; };
  CHECK(hold.with_all_of_the_memory(HostGpu::kId, kOutOfMemory, needs_held_memory) == kSuccess);
  CHECK(hold.taken(HostGpu::kId) == 0);
}

TEST_CASE("a pool's freed blocks are held, and hidden from its figures") {
  PolicyProgram program({.hold_memory = 2 * kMiB});
  PoolHold& pools = program.policies.pools;
  const std::array blocks = {program.malloc(kMiB, kStream), program.malloc(kMiB, kStream),
                             program.malloc(kMiB, kStream)};
  CHECK(program.free(blocks[0], kStream) == kSuccess);
  CHECK(program.free(blocks[1], kStream) == kSuccess);
  CHECK(program.gpu.device_bytes() == 3 * kMiB);
  CHECK(pools.accounts().shown_attribute(program.gpu.current_pool(0), PoolAttribute::kUsed) == kMiB);

  SECTION("the oldest makes room") {
    program.gpu.busy = true;
    program.free(blocks[2], kStream);
    CHECK_FALSE(program.gpu.is_allocated(blocks[0]));
    CHECK(program.gpu.events() == 2);
  }
  SECTION("but not while another stream may be using it") {
    program.gpu.busy = true;
    program.log.begin(StreamWait{kOtherStream});
    program.free(blocks[2], kOtherStream);
    CHECK(program.gpu.is_allocated(blocks[0]));
    CHECK_FALSE(program.gpu.is_allocated(blocks[2]));
  }
  SECTION("they outlive their stream, without its events") {
    CHECK(pools.destroy_stream(kStream, [&] { return program.gpu.events(); }) == 0);
    CHECK(program.shared.blocks.has(blocks[1], ManagedBlock::State::kHeldInPool));
    pools.release(program.log, 0);
    CHECK(program.gpu.device_bytes() == kMiB);
  }
  SECTION("they give way to an allocation") {
    CHECK(program.malloc(HostGpu::kCapacity - kMiB) != nullptr);
    CHECK(program.gpu.events() == 0);
  }
  CHECK(program.log.errors().empty());
}

TEST_CASE("threads that share all the policies lose no block") {
  const Folder no_limits;
  PolicyProgram program({.hold_addresses = 8,
                         .hold_memory = 4 * kMiB,
                         .host_limit = 1024 * kMiB,
                         .quarantine = 32 * kMiB,
                         .redzone = 64,
                         .system_root = no_limits.path()});
  program.gpu.apu = true;
  program.gpu.allocate(150 * kMiB);
  std::atomic<int> failures = 0;
  take_turns_on_threads([&](unsigned thread, std::mt19937& random) {
    const auto stream = random() % 2 == 0 ? std::optional(Handle{thread << 8}) : std::nullopt;
    char* block = program.malloc(1 + random() % (stream ? kMiB : 8 * kMiB), stream);
    if (block == nullptr || program.free(block, stream) != kSuccess) ++failures;
  });
  CHECK(failures == 0);
  CHECK(program.log.errors().empty());
  CHECK(prepare_for_reset(program.policies, program.log).empty());
  CHECK(program.gpu.device_bytes() == 150 * kMiB);
  CHECK(program.gpu.events() == 0);
  CHECK(program.shared.ram.room() == 1024 * kMiB);
}

TEST_CASE("the same quarantine and red zones work over the CUDA driver") {
  void* library = dlopen(STAND_IN_CUDA, RTLD_NOW);
  REQUIRE(library != nullptr);
  const auto real_allocate = reinterpret_cast<int (*)(void**, size_t)>(dlsym(library, "cuMemAlloc_v2"));
  const CudaDriver driver(*LoadedObject::containing(reinterpret_cast<void*>(real_allocate)));
  PolicyProgram program({});
  RuntimePolicies policies{{.quarantine = kMiB, .redzone = 16}, driver, program.shared};

  void* block = nullptr;
  Request request{.out = &block, .size = 100, .paddable = true};
  REQUIRE(allocate(policies, program.log, request, [&](size_t size) { return real_allocate(&block, size); }) ==
          kSuccess);
  static_cast<char*>(block)[100] = 1;
  const Free free{Address::of(block)};
  CHECK(release(policies, program.log, free, program.log.begin(free), [] { return kNotSupported; }) == kSuccess);
  CHECK(program.log.errors() == Words{"out-of-bounds"});
  CHECK(policies.quarantine.drain(program.log));
  CHECK(driver.free(free.address) == kInvalidValue);
}

}  // namespace
}  // namespace hipsentry::test
