// A HIP runtime whose functions are called by name, since the tool is built without HIP's headers.
#pragma once

#include <dlfcn.h>
#include <fmt/format.h>

#include <string>

#include "tracer/base/bad_input.h"

namespace hipsentry {

/// Each failure throws BadInput. A call's arguments must have the sizes of its parameters.
class LoadedRuntime {
 public:
  /// Without a path, the installed one.
  explicit LoadedRuntime(const std::string& path);

  /// Returns the status, whatever it is.
  template <class... Args>
  int call(const char* function, Args... args) const {
    return find<int(Args...)>(hip_, function)(args...);
  }

  template <class... Args>
  void must(const char* function, Args... args) const {
    if (const int status = call(function, args...))
      throw BadInput(
          fmt::format("{} failed with {}", function, find<const char*(int)>(hip_, "hipGetErrorName")(status)));
  }

  /// For a function that returns a new pointer or handle through its first parameter.
  template <class T, class... Args>
  T* make(const char* function, Args... args) const {
    T* made = nullptr;
    must(function, &made, args...);
    return made;
  }

  /// Has the runtime's own hiprtc compile the source for the current GPU, and returns the kernel with that symbol.
  void* compile(const char* source, const char* symbol) const;

 private:
  template <class Function>
  static Function* find(void* library, const char* name) {
    void* function = dlsym(library, name);
    if (function == nullptr) throw BadInput(fmt::format("the runtime has no {}", name));
    return reinterpret_cast<Function*>(function);
  }

  void* open_hiprtc() const;

  void* hip_;
};

}  // namespace hipsentry
