// A program that does not link HIP, and reaches it as frameworks do.
//
//   late_loader plugin FRAMEWORK ALLOCATOR   frees a block through the allocator while the framework's kernel runs
//   late_loader routes MODE LIBRARY MODE LIBRARY RUNTIME...   says which runtime each library's calls reach
//   late_loader dlsym|proc-address RUNTIME [fixed]   fills a freed block through functions that it looks up
//   late_loader probe   says which functions a look-up finds with no runtime loaded
//   late_loader hsa [fixed]   uses the GPU through HSA alone, as OpenCL does
#include <dlfcn.h>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

namespace {

void require(bool condition, const char* what) {
  if (condition) return;
  std::fprintf(stderr, "late_loader: %s failed\n", what);
  std::exit(1);
}

class Library {
 public:
  explicit Library(const std::string& path, const std::string& mode = "local")
      : handle_(dlopen(path.c_str(), (mode.starts_with("global") ? RTLD_GLOBAL : RTLD_LOCAL) |
                                         (mode.ends_with("lazy") ? RTLD_LAZY : RTLD_NOW))) {
    require(handle_ != nullptr, path.c_str());
  }

  void* find(const char* name) const { return dlsym(handle_, name); }

  template <class... Args>
  int call(const char* name, Args... args) const {
    void* function = find(name);
    require(function != nullptr && dlerror() == nullptr, name);
    return reinterpret_cast<int (*)(Args...)>(function)(args...);
  }

 private:
  void* handle_;
};

void free_under_kernel(const Library& framework, const Library& allocator) {
  char* flag = nullptr;
  char* input = nullptr;
  require(framework.call("framework_allocate", &flag, size_t{1}) == 0, "the flag's allocation");
  *flag = 0;
  for (int round = 0; round < 3; ++round) {
    require(allocator.call("plugin_allocate", &input, size_t{0}) == 0 && allocator.call("plugin_free", input) == 0,
            "an empty tensor");
  }
  require(allocator.call("plugin_allocate", &input, size_t{3} << 20) == 0, "the input's allocation");
  require(framework.call("framework_launch", input + 0x8f000, flag) == 0, "the launch");
  // A free that waits for the kernel needs another thread to end it.
  std::thread slow_kernel([flag] {
    std::this_thread::sleep_for(std::chrono::seconds(1));
    *static_cast<volatile char*>(flag) = 1;
  });
  require(allocator.call("plugin_free", input) == 0, "the free");
  *static_cast<volatile char*>(flag) = 1;
  require(framework.call("framework_wait") == 0, "the wait");
  slow_kernel.join();
}

/// Only the runtime that made a block can measure it, which shows where each call went.
void compare_routes(const Library& first, const Library& second, const std::vector<std::string>& runtimes) {
  for (const Library* library : {&second, &first}) {
    void* block = nullptr;
    require(library->call("plugin_allocate", &block, size_t{4096}) == 0, "an allocation");
    for (const std::string& runtime : runtimes) {
      size_t size = 0;
      if (Library(runtime).call("hipMemPtrGetInfo", block, &size) == 0 && size == 4096)
        std::printf("%s ", runtime.c_str());
    }
    std::printf("%d\n", library->call("plugin_free", block));
  }
}

void fill_after_free(const Library& runtime, bool by_proc_address, bool buggy) {
  const auto find = [&](const char* name) {
    void* function = runtime.find(name);
    if (by_proc_address)
      require(runtime.call("hipGetProcAddress", name, &function, 600, uint64_t{0}, nullptr) == 0, name);
    return function;
  };
  void* block = nullptr;
  require(reinterpret_cast<int (*)(void**, size_t)>(find("hipMalloc"))(&block, 4096) == 0, "hipMalloc");  // @alloc
  if (buggy) require(reinterpret_cast<int (*)(void*)>(find("hipFree"))(block) == 0, "hipFree");           // @free
  const int status = reinterpret_cast<int (*)(void*, int, size_t)>(find("hipMemset"))(block, 0, 16);      // @use
  require(buggy || status == 0, "hipMemset");
}

void use_hsa_alone(bool buggy) {
  const Library hsa("libhsa-runtime64.so.1");
  using Handles = std::vector<uint64_t>;
  int (*collect)(uint64_t, void*) = [](uint64_t handle, void* list) {
    return static_cast<Handles*>(list)->push_back(handle), 0;
  };
  Handles agents;
  Handles pools;
  require(hsa.call("hsa_init") == 0 && hsa.call("hsa_iterate_agents", collect, &agents) == 0, "starting HSA");
  require(hsa.call("hsa_amd_agent_iterate_memory_pools", agents.back(), collect, &pools) == 0, "listing pools");
  char* source = nullptr;
  char* target = nullptr;
  uint64_t done = 0;
  require(hsa.call("hsa_amd_memory_pool_allocate", pools[0], size_t{64} << 20, 0U, &source) == 0,
          "an allocation");  // @alloc
  require(hsa.call("hsa_amd_memory_pool_allocate", pools[0], size_t{32} << 20, 0U, &target) == 0, "an allocation");
  require(hsa.call("hsa_signal_create", int64_t{1}, 0U, nullptr, &done) == 0, "a signal");
  if (buggy) require(hsa.call("hsa_amd_memory_pool_free", source) == 0, "a free");
  require(hsa.call("hsa_amd_memory_async_copy", target, agents.back(), source + 0x5000, agents.back(), size_t{64}, 0U,
                   nullptr, done) == 0,
          "a copy");
  hsa.call("hsa_signal_wait_scacquire", done, 0, int64_t{0}, UINT64_MAX, 0);
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  require(!words.empty(), "reading the command line");
  const bool buggy = words.back() != "fixed";
  if (words[0] == "plugin") {
    const Library framework(words[1]);
    free_under_kernel(framework, Library(words[2]));
  } else if (words[0] == "routes") {
    const Library first(words[2], words[1]);
    compare_routes(first, Library(words[4], words[3]), {words.begin() + 5, words.end()});
  } else if (words[0] == "hsa") {
    use_hsa_alone(buggy);
  } else if (words[0] == "probe") {
    for (const char* name : {"hipMalloc", "hsa_init", "puts"}) {
      const bool found = dlsym(RTLD_DEFAULT, name) != nullptr;
      std::printf("%s %d %d %d\n", name, static_cast<int>(found), static_cast<int>(dlerror() != nullptr),
                  static_cast<int>(dlsym(RTLD_NEXT, "puts") != nullptr));
    }
  } else {
    fill_after_free(Library(words[1]), words[0] == "proc-address", buggy);
  }
}
