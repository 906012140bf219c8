// Which kernel a launch means, and how its arguments are laid out.
//
// The runtime hands each code object to HSA once it has unpacked it, and the layouts are read there. Names repeat
// between code objects, so a layout that was loaded during the very call that found the kernel is preferred, and a
// name with two layouts otherwise has none: reading arguments by the wrong layout could crash.
#pragma once

#include "shim/hip/runtime.h"
#include "shim/record/kernel_arguments.h"

namespace hipsentry {

void learn_layouts(std::string_view code_object);

/// A kernel by its host stub, or by a handle from the calls below. The first use of a stub loads its code.
KnownKernel kernel_of_stub(const HipCall& call, const void* stub);
KnownKernel kernel_of_function(const void* function);

/// These forward the call, and remember what it loaded or found.
int load_module(HipCall& call, void* const* module);
int get_module_function(HipCall& call, void* const* function, const void* module, const char* name);
/// `kernels` is the room that the call has for their handles.
int get_library_kernels(HipCall& call, std::span<void* const> kernels, const void* library);
int get_stub_function(HipCall& call, void* const* function, const void* stub);

void forget_module(const void* module);
/// A library is being unloaded, and another may put its own stubs at the same addresses.
void forget_stubs();

}  // namespace hipsentry
