// dlsym gives callers such as Triton a hook's stub in place of the real function.
#include <dlfcn.h>

#include "shim/interpose/hook.h"
#include "shim/interpose/routing.h"

namespace hipsentry {
namespace {

/// `caller` is the address that the real dlsym would have taken its scope from.
void* look_up_hooked(void* handle, const char* symbol, const void* caller) {
  Hook& hook = *Hook::find(symbol);
  void* function = real_dlsym()(handle, symbol);
  if (function == hook.exported()) {
    // The shim's export must not answer a probe for a function that no runtime in reach has.
    function = next_in_global_scope(symbol);
    if (function == nullptr && handle == RTLD_DEFAULT) {
      if (const auto object = LoadedObject::containing(caller)) function = in_own_scope(*object, symbol);
    }
    if (function == nullptr) {
      function = real_dlsym()(RTLD_NEXT, symbol);  // For the message in dlerror.
      __asm__ volatile("" : "+r"(function));       // A tail call would make "next" relative to the caller.
    }
  }
  return function == nullptr ? nullptr : hook.stub_for(function);
}

}  // namespace

Dlsym real_dlsym() {
  static std::atomic<Dlsym> real = nullptr;
  for (const char* version : {"GLIBC_2.34", "GLIBC_2.2.5"}) {
    if (real == nullptr) real = reinterpret_cast<Dlsym>(dlvsym(RTLD_NEXT, "dlsym", version));
  }
  return real;
}

/// Chooses the function that the stub below jumps to.
extern "C" [[gnu::used]] void* hipsentry_choose_dlsym(void* handle, const char* symbol) {
  // Another interposer that wants the next definition gets just that.
  const bool hooked = handle != RTLD_NEXT && symbol != nullptr && Hook::find(symbol) != nullptr;
  return hooked ? reinterpret_cast<void*>(look_up_hooked) : reinterpret_cast<void*>(real_dlsym());
}

// A jump, not a call: the real dlsym finds the scope to search from its return address.
__asm__(R"(
  .pushsection .text.hipsentry_stubs, "ax", @progbits
  .globl dlsym
  .type dlsym, @function
dlsym:
  .cfi_startproc
  endbr64
  sub $24, %rsp
  .cfi_adjust_cfa_offset 24
  mov %rdi, (%rsp)
  mov %rsi, 8(%rsp)
  call hipsentry_choose_dlsym
  mov (%rsp), %rdi
  mov 8(%rsp), %rsi
  add $24, %rsp
  .cfi_adjust_cfa_offset -24
  mov (%rsp), %rdx
  jmp *%rax
  .cfi_endproc
  .size dlsym, . - dlsym
  .popsection
)");

}  // namespace hipsentry
