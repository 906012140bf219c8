// Correct programs that are hard on a preloaded library.
#include <fcntl.h>
#include <hipsentry.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstring>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "kernels.h"
#include "scenario.h"

namespace {

void use_the_gpu() {
  char* block = new_block(64 * kKiB);
  CHECK(hipMemsetAsync(block, 1, 64, nullptr));
  touch<<<1, 1>>>(block);
  CHECK(hipFree(block));
}

void free_twice() {
  char* block = new_block(64);
  CHECK(hipFree(block));
  EXPECT(hipFree(block) != hipSuccess);
}

void show(const char* what, hipError_t status) {
  const hipError_t peeked = hipPeekAtLastError();
  std::printf("%s: returned %d, last error %d\n", what, status, peeked);
}

/// Uses the GPU before main and after it, if the variable asks for that.
struct StaticUser {
  char* block = nullptr;

  StaticUser() noexcept {
    if (std::getenv("USE_GPU_OUTSIDE_MAIN") != nullptr) block = new_block(kMiB);
  }
  StaticUser(const StaticUser&) = delete;
  StaticUser& operator=(const StaticUser&) = delete;
  ~StaticUser() {
    if (block != nullptr) CHECK(hipFree(block));
  }
} const static_user;

int wait_for(pid_t child) {
  int status = -1;
  EXPECT(waitpid(child, &status, 0) == child);
  return status;
}

/// Calls `leaf` from a frame that the unwinder has to check its way through.
[[gnu::naked]] void call_without_unwind_info(void (* /*leaf*/)()) {
#ifndef __HIP_DEVICE_COMPILE__
  __asm__(".cfi_endproc\npush %rbp\nmov %rsp, %rbp\ncall *%rdi\npop %rbp\nret\n.cfi_startproc");
#endif
}

}  // namespace

// Its output must be the same with the shim and without.
SCENARIO(return_values) {
  char* block = nullptr;
  size_t pitch = 0;
  show("bad device", hipSetDevice(99));
  show("first allocation", hipMalloc(&block, kMiB));
  show("too large", hipMalloc(&block, size_t{1} << 44));
  std::printf("read once %d,", hipGetLastError());
  std::printf(" twice %d\n", hipGetLastError());
  show("no out-pointer", hipMalloc(static_cast<void**>(nullptr), 16));
  show("zero bytes", hipMalloc(&block, 0));
  show("zero rows", hipMallocPitch(reinterpret_cast<void**>(&block), &pitch, 16, 0));
  show("null free", hipFree(nullptr));
  show("unknown free", hipFree(&pitch));
  block = new_block(kMiB);
  show("overlong fill", hipMemset(block, 0, 2 * kMiB));
  touch<<<1, 1>>>(block);
  show("first launch", hipSuccess);
  touch<<<1, 1 << 20>>>(block);
  show("bad launch", hipSuccess);
  show("unknown kernel", hipLaunchKernel(&pitch, dim3(1), dim3(1), nullptr, 0, nullptr));
  show("null parameters", hipMemcpy3D(nullptr));
  show("null callback", hipStreamAddCallback(nullptr, nullptr, nullptr, 0));
  errno = EDOM;
  show("no device count", hipMemGetInfo(&pitch, &pitch));
  std::printf("errno kept: %d\n", errno == EDOM);
  show("free", hipFree(block));
  show("second free", hipFree(block));
}

SCENARIO(many_threads) {
  std::vector<std::thread> threads;
  threads.reserve(8);
  for (int i = 0; i < 8; ++i) {
    threads.emplace_back([] {
      hipStream_t stream = new_stream();
      for (int round = 0; round < 50; ++round) {
        char* block = new_block(64 * kKiB);
        touch<<<1, 1, 0, stream>>>(block);
        CHECK(hipStreamSynchronize(stream));
        CHECK(hipFree(block));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
}

// Children are forked while another thread is inside the shim. Each loads a library and makes a call of its own.
SCENARIO(fork_among_threads) {
  use_the_gpu();
  char* block = new_block(64);
  std::atomic<bool> done = false;
  std::thread busy([&] {
    while (!done) CHECK(hipMemset(block, 0, 0));
  });
  for (int round = 0; round < 40; ++round) {
    const pid_t child = fork();
    if (child == 0) {
      const bool loaded = dlopen("libresolv.so.2", RTLD_NOW) != nullptr;
      _exit(loaded && (round > 0 || hipFree(nullptr) == hipSuccess) ? 0 : 1);
    }
    EXPECT(wait_for(child) == 0);
  }
  done = true;
  busy.join();
  CHECK(hipFree(block));
}

SCENARIO(exec_self) {
  use_the_gpu();
  if (buggy) execl("/proc/self/exe", "scenarios", "exec_self", "fixed", nullptr);
}

SCENARIO(calls_from_callbacks) {
  hipStream_t stream = new_stream();
  std::atomic<int> calls = 0;
  const auto callback = [](hipStream_t, hipError_t, void* data) {
    CHECK(hipFree(nullptr));
    ++*static_cast<std::atomic<int>*>(data);
  };
  char* block = new_block(kMiB);
  touch<<<1, 1, 0, stream>>>(block);
  CHECK(hipStreamAddCallback(stream, callback, &calls, 0));
  void (*plain)(void*) = [](void* data) { ++*static_cast<std::atomic<int>*>(data); };
  const int expected = call_by_name("hipLaunchHostFunc", stream, plain, &calls) == hipSuccess ? 2 : 1;
  CHECK(hipFree(block));
  while (calls != expected) std::this_thread::yield();
}

SCENARIO(exceptions_and_thread_exit) {
  int caught = 0;
  for (int round = 0; round < 3; ++round) {
    try {
      use_the_gpu();
      throw std::runtime_error("the program's own");
    } catch (const std::runtime_error&) {
      ++caught;
    }
  }
  EXPECT(caught == 3);
  std::thread([] {
    use_the_gpu();
    pthread_exit(nullptr);
  }).join();
}

// The other slots hold words that differ from a pointer in one half. The last launch has it where `used` goes.
SCENARIO(pointer_in_each_slot) {
  char* block = new_block(64);
  std::printf("%p", static_cast<void*>(block));
  for (size_t slot = 0; slot <= 32; ++slot) {
    std::array<uintptr_t, 33> words{};
    for (size_t i = 0; i < words.size(); ++i) {
      const uintptr_t change = i == slot ? 0 : i % 2 == 0 ? uintptr_t{1} << 62 : uintptr_t{1} << 31;
      words[i] = reinterpret_cast<uintptr_t>(block) ^ change;
    }
    WideArguments arguments{};
    std::memcpy(&arguments, words.data(), sizeof arguments);
    void* parameter = &arguments;
    CHECK(hipLaunchKernel(reinterpret_cast<const void*>(hold_wide), 1, 1, &parameter, 0, nullptr));
  }
  CHECK(hipFree(block));
}

// The process ends with its last thread, which writes out what printf has kept. It must find no GPU, since with one
// the runtime has a thread of its own that never ends.
SCENARIO(main_thread_ends_first) {
  EXPECT(hipSetDevice(0) != hipSuccess);
  std::thread([] {
    std::this_thread::sleep_for(std::chrono::milliseconds(300));
    std::printf("the last word");
  }).detach();
  EXPECT(std::atexit([] {
           sigset_t blocked;
           pthread_sigmask(SIG_SETMASK, nullptr, &blocked);
           if (sigismember(&blocked, SIGTERM) != 0) std::printf(", with signals blocked");
         }) == 0);
  pthread_exit(nullptr);
}

// The program's files take the numbers of every descriptor but the driver's, and must come to no harm.
SCENARIO(reused_descriptors) {
  use_the_gpu();
  call_without_unwind_info(use_the_gpu);
  const std::string content = "the program's own data";
  for (int descriptor = 0; descriptor < 256; ++descriptor) close(descriptor);
  for (int i = 0; i < 32; ++i) {
    const int file = open(("file" + std::to_string(i)).c_str(), O_RDWR | O_CREAT | O_TRUNC, 0600);
    EXPECT(file == i && pwrite(file, content.data(), content.size(), 0) == static_cast<ssize_t>(content.size()));
  }
  std::thread([] { call_without_unwind_info(free_twice); }).join();
  char* block = new_block(64);
  for (int round = 0; round < 20000; ++round) CHECK(hipMemset(block, 0, 0));
  for (int file = 0; file < 32; ++file) {
    std::string found(100, '\0');
    found.resize(static_cast<size_t>(read(file, found.data(), found.size())));
    EXPECT(found == content);
  }
}

// The shim's threads are at work on a growing trace all the while, and must neither take a number nor use one.
SCENARIO(churning_descriptors) {
  char* block = new_block(64);
  for (int round = 0; round < 3000; ++round) {
    for (int call = 0; call < 40; ++call) CHECK(hipMemset(block, 0, 0));
    close_range(3, 255, 0);  // The simulated driver's are above these.
    for (int file = 3; file < 6; ++file) EXPECT(open("empty", O_RDWR | O_CREAT, 0600) == file);
    struct stat status {};
    EXPECT(fstat(3, &status) == 0 && status.st_size == 0);
  }
  free_twice();
}

// Once the trace has stopped growing, no thread of the shim's is left to keep the process alive.
SCENARIO(idle_after_many_calls) {
  const auto has_helper = [] { return std::system("grep -qx hipsentry /proc/$PPID/task/*/comm 2>/dev/null") == 0; };
  char* block = new_block(64);
  while (!has_helper()) {
    for (int call = 0; call < 5000; ++call) CHECK(hipMemset(block, 0, 0));
  }
  while (has_helper()) usleep(100'000);
  CHECK(hipFree(block));
}

SCENARIO(small_thread_stack) {
  static char* const block = new_block(kMiB);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  EXPECT(pthread_attr_setstacksize(&attributes, 20 * kKiB) == 0);
  const auto cut_pieces = [](void* /*argument*/) -> void* {
    for (int round = 0; round < 10; ++round) {
      HIPSENTRY_POOL_ALLOC(block, 64);
      HIPSENTRY_POOL_FREE(block);
    }
    return nullptr;
  };
  pthread_t thread{};
  EXPECT(pthread_create(&thread, &attributes, cut_pieces, nullptr) == 0 && pthread_join(thread, nullptr) == 0);
  CHECK(hipFree(block));
}

// The finding starts the symbolizer, which the program must not notice.
SCENARIO(watching_children) {
  static std::atomic<int> signals = 0;
  use_the_gpu();
  std::signal(SIGCHLD, [](int) { ++signals; });
  free_twice();
  EXPECT(signals == 0 && waitpid(-1, nullptr, WNOHANG | __WALL) == -1);
}

SCENARIO(file_size_limit) {
  use_the_gpu();
  const rlimit limit{256 * kKiB, 256 * kKiB};
  EXPECT(setrlimit(RLIMIT_FSIZE, &limit) == 0);
  char* block = new_block(64);
  for (int round = 0; round < 20000; ++round) CHECK(hipMemset(block, 0, 0));
  free_twice();
}

// A bug at the start and one at the end, of one block each, with far more events between than a small trace holds.
SCENARIO(long_run) {
  char* old = nullptr;
  CHECK(hipMalloc(&old, kMiB));  // @alloc
  char* busy = new_block(kMiB);
  free_twice();
  CHECK(hipFree(old));  // @free
  if (const char* command = std::getenv("MEANWHILE")) EXPECT(std::system(command) == 0);
  for (int round = 0; round < 50000; ++round) CHECK(hipMemsetAsync(busy, round, 0, nullptr));
  TRY(hipMemset(buggy ? old : busy, 0, 16));  // @use
}

// Counts its completed calls in a shared file, until it is killed. The count is also each fill's value.
SCENARIO(until_killed) {
  const int file = open("count", O_RDWR);
  auto* count =
      static_cast<volatile unsigned*>(mmap(nullptr, sizeof(unsigned), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
  char* block = new_block(64);
  for (unsigned next = 1;; ++next) {
    CHECK(hipMemsetD32Async(block, static_cast<int>(next), 0, nullptr));
    *count = next;
  }
}

SCENARIO(timed_calls) {
  char* block = new_block(64);
  const auto start = std::chrono::steady_clock::now();
  for (int round = 0; round < 30000; ++round) {
    if (round % 1000 == 0) usleep(static_cast<unsigned>(round) / 10);
    const auto microseconds = (std::chrono::steady_clock::now() - start) / std::chrono::microseconds(1);
    CHECK(hipMemsetD32Async(block, static_cast<int>(microseconds), 0, nullptr));
  }
}

// One bad launch among a hundred thousand events that have nothing to do with it.
SCENARIO(needle_in_haystack) {
  hipStream_t stream = new_stream();
  char* needle = new_block(3 * kMiB);
  char* hay = new_block(kMiB);
  for (int round = 0; round < 10000; ++round) {
    char* block = round % 100 == 0 ? new_block(kMiB) : hay;
    for (int step = 0; step < 9; ++step) touch<<<1, 1, 0, stream>>>(block + step);
    CHECK(hipMemsetAsync(round < 7000 ? needle : block, 0, 16, stream));
    if (round == 7000 && buggy) CHECK(hipFree(needle));
    if (round == 9990) touch<<<1, 1, 0, stream>>>(needle + 0x8f000);
    if (block != hay) CHECK(hipFree(block));
  }
  CHECK(hipDeviceSynchronize());
}

SCENARIO(nothing) {}

SCENARIO(frees_without_heap) {
  char* block = new_block(4096);
  CHECK(hipFree(new_block(4096)));
  const rlimit no_more{0, RLIM_INFINITY};
  setrlimit(RLIMIT_AS, &no_more);
  for (size_t size = 1 << 16; size >= 16; size /= 2) {
    for (void* volatile taken = &size; taken != nullptr;) taken = std::malloc(size);
  }
  _exit(hipFree(block));
}

SCENARIO(calls_during_realpath) {
  static std::atomic<long> calls = 0;
  static std::atomic<bool> done = false;
  std::thread other([] {
    for (char* block = new_block(4096); !done; usleep(100)) {
      CHECK(hipMemsetAsync(block, 0, 0, nullptr));
      ++calls;
    }
  });
  while (calls < 100) usleep(1000);
  optional_function<void(void (*)(), void (*)())>("call_with_slow_realpath")(
      [] { CHECK(hipFree(nullptr)); },
      [] {
        const long before = calls;
        for (int waits = 0; waits < 10'000 && calls < before + 10; ++waits) usleep(1000);
        std::puts(calls >= before + 10 ? "the other thread went on" : "the other thread waited");
      });
  done = true;
  other.join();
}
