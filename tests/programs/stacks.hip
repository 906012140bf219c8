// Calls from many places whose stacks are much alike. Each is a fill of no bytes, whose value says which place it is.
#include <alloca.h>
#include <ucontext.h>

#include <csignal>
#include <cstring>
#include <thread>
#include <utility>
#include <vector>

#include "scenario.h"

namespace {

constexpr int kRounds = 30;
char* block = nullptr;

// A call that is followed by this is no tail call, and a function that has it is not merged with its like.
#define KEEP_FRAME(value) __asm__ volatile("" : : "r"(value))

[[gnu::noinline]] void leaf(int place) {
  CHECK(hipMemsetD32Async(block, place, 0, nullptr));
  KEEP_FRAME(place);
}

/// These have frames of one size, so that only a return address in the middle of the stack tells them apart.
template <int kPlace>
[[gnu::noinline]] void twin() {
  leaf(kPlace);
  KEEP_FRAME(kPlace);
}

template <int... kPlaces>
void twins(std::integer_sequence<int, kPlaces...> /*places*/) {
  (twin<kPlaces>(), ...);
}

/// With the levels and the bytes in step, the leaf runs at one address under stacks of different shapes.
[[gnu::noinline]] void descend(int levels, uintptr_t floor, int place) {  // NOLINT(misc-no-recursion)
  if (levels > 0) {
    descend(levels - 1, floor, place);
  } else {
    const size_t bytes = reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) - floor;
    KEEP_FRAME(std::memset(alloca(bytes), 0, bytes));
    leaf(place);
  }
  KEEP_FRAME(levels);
}

void on_its_own_stack() {
  leaf(300);
  KEEP_FRAME(300);
}

[[gnu::noinline]] void every_place() {
  twins(std::make_integer_sequence<int, 20>{});
  const auto floor = reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) - 32 * kKiB;
  for (volatile int levels = 0; levels < 12; levels = levels + 1) descend(levels, floor, 100 + levels);
  descend(200, floor, 200);

  std::vector<char> stack(256 * kKiB);
  ucontext_t here;
  ucontext_t there;
  getcontext(&there);
  there.uc_stack = {stack.data(), 0, stack.size()};
  there.uc_link = &here;
  makecontext(&there, on_its_own_stack, 0);
  swapcontext(&here, &there);
  raise(SIGUSR1);
}

}  // namespace

SCENARIO(similar_stacks) {
  block = new_block(64);
  std::signal(SIGUSR1, [](int) { twin<400>(); });
  for (int pair = 0; pair < 2; ++pair) {
    const auto rounds = [] {
      for (volatile int round = 0; round < kRounds; round = round + 1) every_place();
    };
    std::thread first(rounds);
    std::thread(rounds).join();
    first.join();
  }
  CHECK(hipFree(block));
}
