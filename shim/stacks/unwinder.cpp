#include "shim/stacks/unwinder.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <sys/syscall.h>
#include <unistd.h>

#define UNW_LOCAL_ONLY
#include <libunwind-x86_64.h>

#include <array>
#include <cerrno>
#include <climits>

#include "shim/interpose/routing.h"
#include "shim/stacks/own_stack.h"
#include "tracer/base/text.h"
#include "tracer/system/host_memory.h"

// The linker puts these around the shim's code.
extern "C" [[gnu::visibility("hidden")]] const char shim_start __asm__("__ehdr_start");
extern "C" [[gnu::visibility("hidden")]] const char shim_code_end __asm__("__etext");

namespace hipsentry {
namespace {

// libunwind tests whether an address is readable by writing one byte from it into a pipe that it keeps open, after
// draining one byte. If the program closes that pipe and reuses the numbers, libunwind reads and writes the program's
// files. So its imports are rebound: the pipe is never made, and the test uses no descriptor.

long probe_readable(const void* address) {
  if (is_readable(Address::of(address))) return 1;
  errno = EFAULT;
  return -1;
}

int no_pipe(int* descriptors) {
  descriptors[0] = descriptors[1] = INT_MAX;
  return 0;
}

long read_unless_draining(int descriptor, void* buffer, size_t size) {
  if (size != 1) return syscall(SYS_read, descriptor, buffer, size);
  errno = EAGAIN;
  return -1;
}

long write_unless_probing(int descriptor, const void* buffer, size_t size) {
  return size == 1 ? probe_readable(buffer) : syscall(SYS_write, descriptor, buffer, size);
}

long syscall_unless_probing(long number, long a, long b, long c, long d, long e, long f) {
  if (number == SYS_write && c == 1) return probe_readable(reinterpret_cast<const void*>(b));
  return syscall(number, a, b, c, d, e, f);
}

void* replacement_for(std::string_view import) {
  if (import == "pipe" || import == "pipe2") return reinterpret_cast<void*>(no_pipe);
  if (import == "read" || import == "__read_chk") return reinterpret_cast<void*>(read_unless_draining);
  if (import == "write") return reinterpret_cast<void*>(write_unless_probing);
  if (import == "syscall") return reinterpret_cast<void*>(syscall_unless_probing);
  return nullptr;
}

/// libunwind's calls for walking one frame at a time.
struct Stepping {
  decltype(&_Ux86_64_getcontext) get_context = nullptr;
  decltype(&_ULx86_64_init_local) start = nullptr;
  decltype(&_ULx86_64_step) step = nullptr;
  decltype(&_ULx86_64_get_reg) get_register = nullptr;
  decltype(&_ULx86_64_get_save_loc) locate_register = nullptr;

  bool find_in(const LoadedObject& library) {
    return library.find(get_context, "_Ux86_64_getcontext") && library.find(start, "_ULx86_64_init_local") &&
           library.find(step, "_ULx86_64_step") && library.find(get_register, "_ULx86_64_get_reg") &&
           library.find(locate_register, "_ULx86_64_get_save_loc");
  }
};

}  // namespace

std::optional<LoadedObject> Unwinder::open_library() {
  // In a local scope, because libunwind also exports _Unwind_RaiseException. A package's copy has a name of its own, so
  // that it is never taken for the one that the program asks for.
  const std::string bundled = LoadedObject::own_folder() + "/hipsentry/libhipsentry-unwind.so";
  void* library =
      dlopen(access(bundled.c_str(), R_OK) == 0 ? bundled.c_str() : "libunwind.so.8", RTLD_NOW | RTLD_LOCAL);
  const auto object = LoadedObject::containing(library != nullptr ? real_dlsym()(library, "unw_backtrace") : nullptr);
  if (!object) {
    dlerror();
    std::array<void*, 1> first{};
    backtrace(first.data(), 1);  // The first call loads a library.
  }
  return object;
}

Unwinder::Unwinder(const std::optional<LoadedObject>& library) : library_(library), backtrace_(backtrace) {
  if (!library) return;
  // The dynamic linker has bound its uses of its own functions to the program's libunwind, if there is another.
  library->rebind([&](const char* import, void* /*current*/) {
    return starts_with_any(import, names("_Ux86_64_", "_ULx86_64_", "_U_", "unw_")) ? library->symbol(import)
                                                                                    : replacement_for(import);
  });
  library->find(backtrace_, "unw_backtrace");
}

size_t Unwinder::unwind(std::span<void*> addresses) const {
  return static_cast<size_t>(std::max(backtrace_(addresses.data(), static_cast<int>(addresses.size())), 0));
}

std::vector<void* const*> Unwinder::find_frame_links(size_t count) const {
  // A later libunwind saves more than the header that this was built with knows of.
  struct {
    unw_context_t context;
    std::array<char, 256> spare;
  } saved;
  unw_cursor_t cursor;
  Stepping calls;
  if (!library_ || !calls.find_in(*library_) || calls.get_context(&saved.context) != 0 ||
      calls.start(&cursor, &saved.context) != 0)
    return {};
  std::vector<void* const*> slots;
  void* const* below = reinterpret_cast<void* const*>(&saved);
  while (count > 0) {
    Address stack;
    Address return_address;
    unw_save_loc_t frame_pointer{};
    if (calls.locate_register(&cursor, UNW_X86_64_RBP, &frame_pointer) != 0 || calls.step(&cursor) < 0 ||
        calls.get_register(&cursor, UNW_X86_64_RSP, &stack.value) != 0 ||
        calls.get_register(&cursor, UNW_X86_64_RIP, &return_address.value) != 0) {
      return {};
    }
    void* const* slot = static_cast<void* const*>(stack.pointer()) - 1;
    if (slot <= below || !is_on_own_stack(slot) || *slot != return_address.pointer()) return {};
    const auto* saved_at = static_cast<void* const*>(Address{frame_pointer.u.addr}.pointer());
    if (frame_pointer.type == UNW_SLT_MEMORY && is_on_own_stack(saved_at)) {
      // The register is the frame's pointer if the return address lies just above where it points.
      void* const* frame = static_cast<void* const*>(*saved_at);
      if (frame > below && frame < slot && frame[1] == *slot) slots.push_back(saved_at);
    }
    slots.push_back(below = slot);
    if (!is_shim_code(*slot)) --count;
  }
  return slots;
}

bool is_shim_code(const void* address) { return address >= &shim_start && address < &shim_code_end; }

}  // namespace hipsentry
