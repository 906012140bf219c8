// Crashes of the CPU, and calls with handles that have been destroyed.
#include <sys/resource.h>
#include <unistd.h>

#include <csetjmp>
#include <csignal>
#include <cstring>
#include <string>

#include "kernels.h"
#include "scenario.h"

namespace {

struct sigaction earlier_action;
sigjmp_buf after_probe;

void handle_with(void (*handler)(int, siginfo_t*, void*), int flags = 0) {
  struct sigaction action {};
  action.sa_sigaction = handler;
  action.sa_flags = SA_SIGINFO | flags;
  EXPECT(sigaction(SIGSEGV, &action, &earlier_action) == 0);
}

/// As Python's faulthandler does it.
void print_and_raise_again(int number, siginfo_t* /*info*/, void* /*context*/) {
  EXPECT(write(STDOUT_FILENO, "own handler\n", 12) == 12);
  sigaction(number, &earlier_action, nullptr);
  raise(number);
}

[[gnu::noinline]] void store_at(char* place) {
  *static_cast<volatile char*>(place) = 1;  // @use
}

}  // namespace

// KIND is pinned, managed or device. HANDLER sets a handler, on a small stack of its own, after the shim has set one.
SCENARIO(host_writes_freed_block) {
  const std::string kind = std::getenv("KIND");
  char* block = nullptr;
  if (kind == "pinned") CHECK(hipHostMalloc(&block, 1000));      // @alloc
  if (kind == "managed") CHECK(hipMallocManaged(&block, 1000));  // @alloc
  if (kind == "device") CHECK(hipMalloc(&block, 1000));          // @alloc
  if (setting("HANDLER", 0) != 0) {
    const stack_t stack{std::malloc(16 * kKiB), 0, 16 * kKiB};
    EXPECT(sigaltstack(&stack, nullptr) == 0);
    handle_with(print_and_raise_again, SA_ONSTACK | SA_NODEFER);
  }
  if (buggy) CHECK(hipFree(block));  // @free
  store_at(block + 10);
}

SCENARIO(host_writes_null) {
  new_block(64);
  char local = 0;
  store_at(buggy ? nullptr : &local);
}

SCENARIO(host_aborts) {
  new_block(64);
  if (buggy) std::abort();  // @use
}

// As a garbage collector does it.
SCENARIO(host_handles_own_faults) {
  handle_with([](int /*number*/, siginfo_t* /*info*/, void* /*context*/) { siglongjmp(after_probe, 1); });
  CHECK(hipFree(new_block(64)));
  for (int i = 0; i < 3; ++i) {
    if (sigsetjmp(after_probe, 1) == 0) store_at(nullptr);  // NOLINT(cert-err52-cpp)
  }
  std::puts("survived");
}

SCENARIO(launch_on_destroyed_stream) {
  char* block = new_block(64);
  hipStream_t stream = new_stream();
  CHECK(hipStreamDestroy(stream));  // @free
  if (!buggy) stream = new_stream();
  poke<<<1, 1, 0, stream>>>(block, 0, 1);  // @use
  TRY(hipDeviceSynchronize());
}

SCENARIO(records_destroyed_event) {
  hipEvent_t event = event_behind(nullptr);
  CHECK(hipDeviceSynchronize());
  CHECK(hipEventDestroy(event));  // @free
  if (!buggy) CHECK(hipEventCreate(&event));
  TRY(hipEventRecord(event, nullptr));  // @use
}

SCENARIO(launches_destroyed_graph) {
  char* block = new_block(64);
  hipStream_t stream = new_stream();
  const auto work = [&] { poke<<<1, 1, 0, stream>>>(block, 0, 1); };
  hipGraphExec_t graph = captured(stream, work);
  CHECK(hipGraphExecDestroy(graph));  // @free
  if (!buggy) graph = captured(stream, work);
  TRY(hipGraphLaunch(graph, stream));  // @use
  CHECK(hipStreamSynchronize(stream));
}

SCENARIO(destroys_stream_twice) {
  hipStream_t stream = new_stream();
  CHECK(hipStreamDestroy(stream));  // @free
  if (!buggy) stream = new_stream();
  TRY(hipStreamDestroy(stream));  // @use
}

// The runtime gives the same handles out again and again.
SCENARIO(recycles_handles) {
  for (int i = 0; i < 20; ++i) {
    hipStream_t stream = new_stream();
    hipEvent_t event = nullptr;
    CHECK(i % 2 == 0 ? hipEventCreate(&event) : hipEventCreateWithFlags(&event, hipEventDisableTiming));
    hipGraph_t graph = nullptr;
    hipGraphNode_t node = nullptr;
    CHECK(hipGraphCreate(&graph, 0));
    CHECK(hipGraphAddEventRecordNode(&node, graph, nullptr, 0, event));
    hipGraphExec_t executable = instantiate(graph);
    CHECK(hipGraphLaunch(executable, stream));
    CHECK(hipStreamSynchronize(stream));
    CHECK(hipGraphExecDestroy(executable));
    CHECK(hipGraphDestroy(graph));
    CHECK(hipEventDestroy(event));
    CHECK(hipStreamDestroy(stream));
  }
}

SCENARIO(uses_up_descriptors) {
  CHECK(hipFree(new_block(kMiB)));
  const rlimit few{64, 64};
  EXPECT(setrlimit(RLIMIT_NOFILE, &few) == 0);
  while (buggy && dup(STDOUT_FILENO) >= 0) {
  }
  hipStream_t stream = nullptr;
  for (int i = 0; i < 2000; ++i) CHECK(hipStreamSynchronize(stream));
}

// As pytest does, it keeps a copy of the real standard error.
SCENARIO(double_free_while_captured) {
  EXPECT(dup(STDERR_FILENO) >= 0 && dup2(fileno(std::tmpfile()), STDERR_FILENO) >= 0);
  char* block = new_block(kMiB);
  CHECK(hipFree(block));
  if (buggy) TRY(hipFree(block));
}

SCENARIO(needs_more_than_it_has) {
  for (int i = 0; i < 3; ++i) {
    char* block = new_block(256 * kMiB);
    poke<<<1, 1>>>(block, 0, 7);
    EXPECT(byte_at(block) == 7);
  }
}
