// One entry of a runtime's table of functions.
#pragma once

#include "shim/gpu/status.h"
#include "shim/interpose/loaded_object.h"

namespace hipsentry {

/// Calls a library's own function, past every hook. If the library has none of that name, the call fails.
template <class... Args>
class RuntimeFunction {
 public:
  RuntimeFunction() = default;
  RuntimeFunction(const LoadedObject& library, const char* name) { library.find(function_, name); }

  int operator()(Args... args) const { return function_ != nullptr ? function_(args...) : kNotSupported; }

 private:
  int (*function_)(Args...) = nullptr;
};

}  // namespace hipsentry
