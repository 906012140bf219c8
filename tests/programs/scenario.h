// Small HIP programs with one bug each. `scenarios NAME` has the bug, and `scenarios NAME fixed` is its corrected twin.
// Tests find the lines that a report should name by the @use, @free and @alloc marks in their comments.
#pragma once

#include <dlfcn.h>
#include <hip/hip_runtime.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

extern bool buggy;

struct Scenario {
  Scenario(const char* name, void (*body)()) noexcept;
};

#define SCENARIO(name)                                \
  static void name();                                 \
  static const Scenario scenario_##name(#name, name); \
  static void name()

[[noreturn]] void give_up(const char* what, const char* file, int line, const char* why);

#define EXPECT(condition) ((condition) ? void() : give_up(#condition, __FILE__, __LINE__, "false"))

inline void check(hipError_t status, const char* what, const char* file, int line) {
  if (status != hipSuccess) give_up(what, file, line, hipGetErrorName(status));
}
#define CHECK(call) check((call), #call, __FILE__, __LINE__)

/// For a call that may fail when the program has its bug, and must succeed when it is fixed.
#define TRY(call) check(tolerate(call), #call, __FILE__, __LINE__)
inline hipError_t tolerate(hipError_t status) { return buggy ? hipSuccess : status; }

constexpr size_t kKiB = 1 << 10;
constexpr size_t kMiB = 1 << 20;

/// A function that the headers, the runtime or the GPU may lack. Null if it is not there.
template <class Function>
Function* optional_function(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

/// Calls a function that is newer than the headers. The arguments must have its parameters' types.
template <class... Args>
[[gnu::always_inline]] inline hipError_t call_by_name(const char* name, Args... args) {
  auto* function = optional_function<hipError_t(Args...)>(name);
  return function != nullptr ? function(args...) : hipErrorNotSupported;
}

inline bool has_function(const char* name) { return optional_function<void()>(name) != nullptr; }

// These need the simulated GPU.
inline void hold_queues() { optional_function<void(bool)>("simgpu_hold_kernels")(true); }
inline void release_queues() { optional_function<void(bool)>("simgpu_hold_kernels")(false); }
inline void drop_mapping(const void* at) { optional_function<void(const void*)>("simgpu_drop_mapping")(at); }
inline void protect_mapping(const void* at) { optional_function<void(const void*)>("simgpu_protect_mapping")(at); }
inline void fail_next_kernel(const char* how) { optional_function<void(const char*)>("simgpu_fail_next_kernel")(how); }

/// Ends a scenario that has shared a block with other processes. ROCr 7.2 serves those from a thread that it does not
/// join at exit, so about one ordinary exit in a hundred aborts with a double free, with or without the shim.
[[noreturn]] inline void exit_after_sharing() { _exit(0); }

/// A number from the environment.
inline size_t setting(const char* name, size_t fallback) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::strtoull(text, nullptr, 10) : fallback;
}

inline hipStream_t new_stream(unsigned flags = hipStreamNonBlocking) {
  hipStream_t stream = nullptr;
  CHECK(hipStreamCreateWithFlags(&stream, flags));
  return stream;
}

inline char* new_block(size_t size) {
  char* block = nullptr;
  CHECK(hipMalloc(&block, size));
  return block;
}

inline char byte_at(const char* device_pointer) {
  char value = 0;
  CHECK(hipMemcpy(&value, device_pointer, 1, hipMemcpyDeviceToHost));
  return value;
}

inline char* new_pinned_block(size_t size) {
  char* block = nullptr;
  CHECK(hipHostMalloc(&block, size));
  return block;
}

inline hipEvent_t event_behind(hipStream_t stream) {
  hipEvent_t event = nullptr;
  CHECK(hipEventCreate(&event));
  CHECK(hipEventRecord(event, stream));
  return event;
}

inline void wait_stream(hipStream_t waiter, hipStream_t other) {
  CHECK(hipStreamWaitEvent(waiter, event_behind(other), 0));
}

inline hipGraphExec_t instantiate(hipGraph_t graph) {
  hipGraphExec_t executable = nullptr;
  CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  return executable;
}

/// A graph of what `work` puts on the stream.
template <class Work>
hipGraphExec_t captured(hipStream_t stream, Work work) {
  hipGraph_t graph = nullptr;
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  work();
  CHECK(hipStreamEndCapture(stream, &graph));
  return instantiate(graph);
}
