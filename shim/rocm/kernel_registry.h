// Which kernel a HIP launch means, and how its arguments are laid out.
//
// The runtime hands each code object to HSA once it has unpacked it, and the layouts are read there. Names repeat
// between code objects, so a layout that was loaded during the very call that found the kernel is preferred, and a
// name with two layouts otherwise has none: reading arguments by the wrong layout could crash.
#pragma once

#include "shim/record/dictionary_lookups.h"
#include "shim/record/kernel_arguments.h"
#include "shim/rocm/hip_functions.h"
#include "shim/stacks/hashing.h"

namespace hipsentry {

/// By the hash of the kernel's name: libraries have many thousands, with long names.
using LayoutsByName = std::unordered_map<size_t, const Layout*>;

/// Gathers the layouts that this thread loads while it lives.
class LayoutCollector {
 public:
  LayoutCollector() { current = this; }
  LayoutCollector(const LayoutCollector&) = delete;
  LayoutCollector& operator=(const LayoutCollector&) = delete;
  ~LayoutCollector() { current = nullptr; }

  static inline constinit thread_local LayoutCollector* current = nullptr;
  LayoutsByName found;
};

/// Thread-safe. Call with no lock held.
class KernelRegistry {
 public:
  explicit KernelRegistry(DictionaryLookups& lookups) : lookups_(lookups) {}

  void learn_layouts(std::string_view code_object);

  /// A kernel by its host stub. The first use of a stub loads its code.
  KnownKernel of_stub(const HipFunctions& hip, const void* stub);
  /// A kernel by a handle that has been added.
  KnownKernel of_function(const void* function) const { return find(function).value_or(KnownKernel{}); }

  /// By the hash of its name. It has no id unless a handle has been added for it.
  KnownKernel by_name(size_t name) const;

  /// `loaded` has seen the call that gave the handle. A kernel that the program was built with has a null module.
  KnownKernel add_function(const void* function, const char* name, const void* module, LayoutCollector& loaded);
  void add_alias(const void* function, const KnownKernel& kernel);
  void add_module(const void* module, LayoutCollector& loaded);
  void extend_module(const void* module, LayoutCollector& loaded);

  void forget_module(const void* module);
  /// A library is being unloaded, and another may put its own stubs at the same addresses.
  void forget_stubs();

 private:
  struct Entry {
    KnownKernel kernel;
    const void* module = nullptr;
  };

  std::optional<KnownKernel> find(const void* handle) const;
  HIPSENTRY_RARE KnownKernel learn_stub(const HipFunctions& hip, const void* stub);
  void forget_kernels_of(const void* module);

  DictionaryLookups& lookups_;
  LayoutStore store_;

  // Guarded by the CallLock, which is the cheapest to take, and every launch needs it.
  PointerMap<Entry> kernels_;
  LayoutsByName layouts_;
  std::unordered_map<const void*, LayoutsByName> modules_;
  bool has_stubs_ = false;
};

}  // namespace hipsentry
