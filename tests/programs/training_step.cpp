// The native half of training_step.py: one operation of a made-up framework, on the stand-in for the CUDA driver.
//
// A tight loop keeps the shim in the CPU's caches, and a real framework does not. So between any two calls this runs
// through a megabyte of code and data, as PyTorch does, and calls come from deep stacks of many shapes.
#include <dlfcn.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <random>
#include <string>
#include <utility>
#include <vector>

namespace {

constexpr size_t kLine = 64;
constexpr size_t kSegment = 2 << 20;
constexpr size_t kTensors = 1500;
constexpr size_t kTensorSize = 32 << 10;

using Report = void (*)(void* tensor, int64_t size, size_t allocated, size_t reserved, uint16_t device);
using Launch = int (*)(void*, int, int, int, int, int, int, int, void*, void**, void**);
constexpr const char* kReport = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE";

struct Functions {
  Report report;
  Launch launch;
};

/// Other code and data, which push the shim's out of the nearest caches.
class OtherWork {
 public:
  OtherWork() {
    // Each piece of code jumps from line to line, in a random order, and then returns.
    code_ = static_cast<unsigned char*>(mmap(nullptr, kPieces * kLinesOfPiece * kLine,
                                             PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    std::vector<int32_t> lines(kPieces * kLinesOfPiece);
    for (size_t i = 0; i < lines.size(); ++i) lines[i] = static_cast<int32_t>(i * kLine);
    std::shuffle(lines.begin(), lines.end(), random_);
    for (size_t i = 0; i < lines.size(); ++i) {
      constexpr unsigned char kJump = 0xe9;
      constexpr unsigned char kReturn = 0xc3;
      if (i % kLinesOfPiece == 0) starts_.push_back(lines[i]);
      const bool last = (i + 1) % kLinesOfPiece == 0;
      const int32_t distance = last ? 0 : lines[i + 1] - lines[i] - 5;
      code_[lines[i]] = last ? kReturn : kJump;
      std::memcpy(&code_[lines[i] + 1], &distance, sizeof distance);
    }
  }

  void run() {
    reinterpret_cast<void (*)()>(code_ + starts_[random_() % kPieces])();
    for (size_t i = 0; i < kLinesOfData; ++i) ++data_[random_() % data_.size()];
  }

 private:
  static constexpr size_t kPieces = 64;
  static constexpr size_t kLinesOfPiece = 150;
  static constexpr size_t kLinesOfData = 120;

  std::minstd_rand random_;
  unsigned char* code_;
  std::vector<int32_t> starts_;
  std::vector<char> data_ = std::vector<char>(1 << 19);
};

struct Framework {
  std::array<Functions, 2> ways{};  ///< Past the shim, and through it.
  const Functions* way = nullptr;
  void* kernel = nullptr;
  std::vector<char*> segments;
  OtherWork other_work;

  char* tensor(size_t number) const {
    const size_t offset = number * 7 % kTensors * kTensorSize;
    return segments[offset / kSegment] + offset % kSegment;
  }
};
Framework* framework = nullptr;

/// Makes a tensor, launches a kernel on it and two older ones, and drops the oldest.
[[gnu::noinline]] void operate(size_t number) {
  Framework& self = *framework;
  self.other_work.run();
  self.way->report(self.tensor(number + kTensors / 2), kTensorSize, 0, 0, 1);
  self.other_work.run();
  std::array<char*, 3> operands = {self.tensor(number + kTensors / 2), self.tensor(number + 5),
                                   self.tensor(number + 9)};
  std::array<uint64_t, 64> settings = {number, 1024};
  std::array<void*, 2> arguments = {operands.data(), settings.data()};
  self.way->launch(self.kernel, 128, 1, 1, 256, 1, 1, 0, nullptr, arguments.data(), nullptr);
  self.other_work.run();
  self.way->report(self.tensor(number), -static_cast<int64_t>(kTensorSize), 0, 0, 1);
  __asm__ volatile("");  // No tail call.
}

template <int kTurn>
[[gnu::noinline]] void dispatch(size_t number, size_t path, int depth) {  // NOLINT(misc-no-recursion)
  std::array<volatile char, 128> locals;
  if (depth == 0) {
    operate(number);
  } else {
    (path % 2 == 0 ? dispatch<0> : dispatch<1>)(number, path / 2, depth - 1);
  }
  locals[0] = kTurn;
}

template <class Function>
Function* find(void* library, const char* name) {
  return reinterpret_cast<Function*>(dlsym(library, name));
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

/// `stand_ins` is the library with PyTorch's function.
void start(const char* stand_ins) {
  framework = new Framework;
  void* cuda = dlopen("libcuda.so.1", RTLD_NOW);
  void* torch = dlopen(stand_ins, RTLD_NOW);
  // The shim does not hook dlvsym.
  framework->ways = {Functions{reinterpret_cast<Report>(dlvsym(torch, kReport, "libstand_ins.so")),
                               reinterpret_cast<Launch>(dlvsym(cuda, "cuLaunchKernel", "libcuda.so.1"))},
                     Functions{reinterpret_cast<Report>(dlsym(torch, kReport)),
                               reinterpret_cast<Launch>(dlsym(cuda, "cuLaunchKernel"))}};
  framework->segments.resize(kTensors * kTensorSize / kSegment + 1);
  for (char*& segment : framework->segments) find<int(char**, size_t)>(cuda, "cuMemAlloc_v2")(&segment, kSegment);
  find<int(void**, const char*, const char*)>(cuda, "cuModuleGetFunction")(&framework->kernel,
                                                                           ".param .b8 a[24] .param .b8 b[512]", "add");
}

void use_shim(bool through) { framework->way = &framework->ways.at(through ? 1 : 0); }

void operation(size_t number) { dispatch<0>(number, number % 7, 24 + static_cast<int>(number % 3)); }
}
#pragma GCC visibility pop
