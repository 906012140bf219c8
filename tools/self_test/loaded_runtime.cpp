#include "tools/self_test/loaded_runtime.h"

#include <filesystem>

#include "tools/files.h"
#include "tools/repro/runtime_library.h"

namespace hipsentry {

LoadedRuntime::LoadedRuntime(const std::string& path) : hip_(open_runtime(path)) {
  if (hip_ == nullptr)
    throw BadInput(
        fmt::format("no HIP runtime loads{}: {}", path.empty() ? ", though --runtime can name one" : "", dlerror()));
  int gpus = 0;
  if (call("hipGetDeviceCount", &gpus) != 0 || gpus == 0) throw BadInput("the HIP runtime finds no GPU");
}

/// It is part of the runtime in ROCm 5, and beside it since.
void* LoadedRuntime::open_hiprtc() const {
  if (dlsym(hip_, "hiprtcCreateProgram") != nullptr) return hip_;
  Dl_info runtime{};
  dladdr(dlsym(hip_, "hipGetErrorName"), &runtime);
  const auto beside = files_named(folder_of(runtime.dli_fname), "libhiprtc.so", "");
  void* library = beside.empty() ? nullptr : dlopen(beside.front().c_str(), RTLD_NOW);
  if (library == nullptr) throw BadInput(beside.empty() ? "there is no libhiprtc beside the runtime" : dlerror());
  return library;
}

void* LoadedRuntime::compile(const char* source, const char* symbol) const {
  void* hiprtc = open_hiprtc();
  const auto step = [&]<class... Args>(const char* function, Args... args) {
    if (const int status = find<int(Args...)>(hiprtc, function)(args...))
      throw BadInput(
          fmt::format("{} failed with {}", function, find<const char*(int)>(hiprtc, "hiprtcGetErrorString")(status)));
  };
  void* program = nullptr;
  size_t size = 0;
  step("hiprtcCreateProgram", &program, source, "planted.hip", 0, nullptr, nullptr);
  step("hiprtcCompileProgram", program, 0, nullptr);
  step("hiprtcGetCodeSize", program, &size);
  std::string code(size, '\0');
  step("hiprtcGetCode", program, code.data());
  return make<void>("hipModuleGetFunction", make<void>("hipModuleLoadData", code.data()), symbol);
}

}  // namespace hipsentry
