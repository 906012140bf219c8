// Makes each call reach the function that it would have reached without the shim.
#pragma once

#include <atomic>

#include "shim/interpose/loaded_object.h"

namespace hipsentry {

/// The C library's dlsym, which the shim's own hides.
using Dlsym = void* (*)(void* handle, const char* name);
Dlsym real_dlsym();

/// The definition that the global scope has after the shim's, or null. Leaves dlerror clear.
void* next_in_global_scope(const char* symbol);

/// The definition in the local scope that the object was loaded into, or null.
void* in_own_scope(const LoadedObject& object, const char* symbol);

bool is_hip_runtime(const LoadedObject& object);

/// Advances whenever a library has been loaded.
extern std::atomic<uint64_t> library_loads;

/// A stub to give out in place of a function that a runtime's own look-up returned.
void* intercepted(void* function);

}  // namespace hipsentry
