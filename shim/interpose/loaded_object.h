// The executable and the libraries in this process, read from their program headers.
//
// dlopen, dlsym and dladdr wait for any thread that is running a library's constructor, and that thread may be
// waiting for this one. Nothing here does.
#pragma once

#include <link.h>

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tracer/base/values.h"

namespace hipsentry {

/// Valid while the object stays loaded.
class LoadedObject {
 public:
  explicit LoadedObject(const dl_phdr_info& info);

  /// In load order.
  static std::vector<LoadedObject> all();
  /// The first, in load order, that passes the test. Allocates nothing.
  template <class Test>
  static std::optional<LoadedObject> first(Test is_wanted) {
    return first_that(std::ref(is_wanted));
  }
  static std::optional<LoadedObject> containing(const void* address);
  /// The folder that the shim itself is in.
  static std::string own_folder();
  /// How many objects have been unloaded so far.
  static uint64_t unloads();

  uintptr_t base() const { return base_; }
  /// As the dynamic linker knows it: empty for the executable, and perhaps relative.
  std::string_view name() const { return name_; }
  std::string real_path() const;
  std::string build_id() const;
  bool contains(const void* address) const;
  bool is_shim() const;

  /// The object itself if it defines the symbol, and otherwise the first one that does, if there is any. A hooked
  /// function may belong to another interposer, in front of the library that is meant.
  LoadedObject or_first_with(const char* symbol) const;

  /// The default version of a function or variable that the object itself defines, or null.
  void* symbol(const char* name) const;

  /// Sets a pointer of any type to the symbol. False if there is none.
  template <class Pointer>
  bool find(Pointer& pointer, const char* name) const {
    pointer = reinterpret_cast<Pointer>(symbol(name));
    return pointer != nullptr;
  }

  /// The bytes of an exported function; none if there is no such function.
  Range extent_of(const char* name) const;
  /// The exported function that holds the address, or "".
  std::string_view function_at(const void* address) const;

  std::vector<std::string_view> needed() const;
  /// Whether a DT_NEEDED entry means this object.
  bool answers_to(std::string_view needed) const;

  /// Offers each slot that holds, or will hold, the address of a named symbol. A result that is not null is stored.
  void rebind(const std::function<void*(const char* name, void* current)>& choose) const;
  /// Writes a pointer into the object's data, even where that was made read-only after relocation.
  void store(void** slot, void* value) const;

 private:
  static std::optional<LoadedObject> first_that(const std::function<bool(const LoadedObject&)>& is_wanted);
  template <class T>
  const T* table(int64_t tag) const;
  uint64_t number(int64_t tag) const;
  size_t symbol_count() const;
  const Elf64_Sym* definition_of(const char* name) const;

  uintptr_t base_;
  const char* name_;
  std::span<const Elf64_Phdr> segments_;
  const Elf64_Dyn* dynamic_ = nullptr;
};

}  // namespace hipsentry
