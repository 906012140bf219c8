#include "shim/record/unwinder.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <csignal>

#include "shim/interpose/fork_shield.h"
#include "shim/interpose/routing.h"

// The linker puts these around the shim's code.
extern "C" [[gnu::visibility("hidden")]] const char shim_start __asm__("__ehdr_start");
extern "C" [[gnu::visibility("hidden")]] const char shim_code_end __asm__("__etext");

namespace hipsentry {
namespace {

using Backtrace = int (*)(void** addresses, int size);
std::atomic<Backtrace> unwinder = nullptr;

/// libunwind's calls for walking one frame at a time. They are set before `unwinder` is.
struct Stepping {
  using Cursor = std::array<uintptr_t, 127>;
  struct Location {
    int type;
    void* const* address;
    std::array<uintptr_t, 2> spare;
  };
  static constexpr int kInMemory = 1;
  static constexpr int kFramePointer = 6;
  static constexpr int kStackPointer = 7;
  static constexpr int kInstructionPointer = 16;

  int (*get_context)(ucontext_t* context);
  int (*start)(Cursor* cursor, ucontext_t* context);
  int (*step)(Cursor* cursor);
  int (*get_register)(Cursor* cursor, int number, void** value);
  int (*locate_register)(Cursor* cursor, int number, Location* location);

  static std::optional<Stepping> of(const LoadedObject& library) {
    Stepping calls{};
    const bool found =
        library.find(calls.get_context, "_Ux86_64_getcontext") && library.find(calls.start, "_ULx86_64_init_local") &&
        library.find(calls.step, "_ULx86_64_step") && library.find(calls.get_register, "_ULx86_64_get_reg") &&
        library.find(calls.locate_register, "_ULx86_64_get_save_loc");
    return found ? std::optional(calls) : std::nullopt;
  }
};
std::optional<Stepping> stepping;

// libunwind tests whether an address is readable by writing one byte from it into a pipe that it keeps open, after
// draining one byte. If the program closes that pipe and reuses the numbers, libunwind reads and writes the program's
// files. So its imports are rebound: the pipe is never made, and the test uses no descriptor.

long probe_readable(const void* address) {
  // The kernel reads the mask before it looks at the bad first argument.
  const auto word = reinterpret_cast<uintptr_t>(address) & ~uintptr_t{7};
  if (word != 0 && syscall(SYS_rt_sigprocmask, -1, word, nullptr, _NSIG / 8) != 0 && errno == EINVAL) return 1;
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

}  // namespace

void load_unwinder() {
  if (unwinder != nullptr) return;
  // In a local scope, because libunwind also exports _Unwind_RaiseException.
  void* library = dlopen("libunwind.so.8", RTLD_NOW | RTLD_LOCAL);
  void* function = library != nullptr ? real_dlsym()(library, "unw_backtrace") : nullptr;
  const auto object = LoadedObject::containing(function);
  if (!object) {
    dlerror();
    std::array<void*, 1> first{};
    backtrace(first.data(), 1);  // The first call loads a library.
    unwinder = backtrace;
    return;
  }
  static std::mutex mutex;
  const Lock lock(mutex);
  if (unwinder != nullptr) return;
  object->rebind([](const char* import, void* /*current*/) { return replacement_for(import); });
  stepping = Stepping::of(*object);
  unwinder = reinterpret_cast<Backtrace>(function);
}

bool has_fast_unwinder() { return unwinder != backtrace; }

size_t unwind(std::span<void*> addresses) {
  return static_cast<size_t>(std::max(unwinder.load()(addresses.data(), static_cast<int>(addresses.size())), 0));
}

std::vector<void* const*> find_frame_links(size_t count) {
  // A later libunwind saves more than the C library's context has.
  struct {
    ucontext_t context;
    std::array<char, 256> spare;
  } saved;
  Stepping::Cursor cursor;
  if (!stepping || stepping->get_context(&saved.context) != 0 || stepping->start(&cursor, &saved.context) != 0)
    return {};
  std::vector<void* const*> slots;
  void* const* below = reinterpret_cast<void* const*>(&saved);
  while (count > 0) {
    void* stack = nullptr;
    void* address = nullptr;
    Stepping::Location saved_frame{};
    if (stepping->locate_register(&cursor, Stepping::kFramePointer, &saved_frame) != 0 || stepping->step(&cursor) < 0 ||
        stepping->get_register(&cursor, Stepping::kStackPointer, &stack) != 0 ||
        stepping->get_register(&cursor, Stepping::kInstructionPointer, &address) != 0) {
      return {};
    }
    void* const* slot = static_cast<void* const*>(stack) - 1;
    if (slot <= below || !is_on_own_stack(slot) || *slot != address) return {};
    if (saved_frame.type == Stepping::kInMemory && is_on_own_stack(saved_frame.address)) {
      // The register is the frame's pointer if the return address lies just above where it points.
      void* const* frame = static_cast<void* const*>(*saved_frame.address);
      if (frame > below && frame < slot && frame[1] == address) slots.push_back(saved_frame.address);
    }
    slots.push_back(below = slot);
    if (!is_shim_code(address)) --count;
  }
  return slots;
}

bool is_shim_code(const void* address) { return address >= &shim_start && address < &shim_code_end; }

}  // namespace hipsentry
