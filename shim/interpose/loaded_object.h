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

#include "tracer/values.h"

namespace hipsentry {

/// Valid while the object stays loaded.
class LoadedObject {
 public:
  explicit LoadedObject(const dl_phdr_info& info);

  /// In load order.
  static std::vector<LoadedObject> all();
  static std::optional<LoadedObject> containing(const void* address);
  /// How many objects have been unloaded so far.
  static uint64_t unloads();

  uintptr_t base() const { return base_; }
  /// As the dynamic linker knows it: empty for the executable, and perhaps relative.
  std::string_view name() const { return name_; }
  std::string real_path() const;
  std::string build_id() const;
  bool contains(const void* address) const;
  bool is_shim() const;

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

 private:
  template <class T>
  const T* table(int64_t tag) const;
  uint64_t number(int64_t tag) const;
  size_t symbol_count() const;
  const Elf64_Sym* definition_of(const char* name) const;
  void store(void** slot, void* value) const;

  uintptr_t base_;
  const char* name_;
  std::span<const Elf64_Phdr> segments_;
  const Elf64_Dyn* dynamic_ = nullptr;
};

}  // namespace hipsentry
