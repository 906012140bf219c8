// Declares a hooked function, once.
//
// A hook has several entry stubs. The first is the exported symbol, and leads to the function that the dynamic
// linker finds next. The others are given out by dlsym, or written into callers' GOTs when two runtimes are loaded,
// and each leads to one particular real function. A stub notes its number for the thread and jumps on, so the route
// never depends on a return address.
#pragma once

#include <array>
#include <atomic>
#include <span>
#include <string_view>
#include <utility>

#include "shim/interpose/thread_state.h"
#include "tracer/values.h"

namespace hipsentry {

class Runtime;

struct Route {
  std::atomic<void*> function = nullptr;
  std::atomic<void*> fallback =
      nullptr;  ///< For a lazily bound caller: its own scope's, unless the global one has one by then.
  std::atomic<Runtime*> runtime = nullptr;
};

struct Hook {
  static constexpr size_t kRoutes = 8;
  static constexpr size_t kStubSize = 16;

  const char* symbol;
  const char* stubs;
  bool per_thread_stream;  ///< In this twin of a function, the null stream means the thread's own.
  std::atomic<Name> cached_name{};
  std::array<Route, kRoutes> routes{};

  static std::span<Hook* const> all();
  static Hook* find(const char* symbol);

  /// The function's name, without C++ mangling.
  Name name() {
    const Name known = cached_name.load(std::memory_order_acquire);
    return known != Name{} ? known : make_name();
  }

  /// Where the route leads, or null if no loaded library has the function.
  void* target(Route& route) {
    void* function = route.function.load(std::memory_order_acquire);
    return function != nullptr ? function : resolve(route);
  }

  void* exported() const { return const_cast<char*>(stubs); }

  /// A stub that leads to `function`. If there is none left, `function` itself.
  void* stub_for(void* function, bool lazy = false);

 private:
  [[gnu::cold]] Name make_name();
  [[gnu::cold]] void* resolve(Route& route) const;
};

/// Calls the real function with the hook's own arguments.
class Forward {
 public:
  template <class Lambda>
  explicit Forward(Lambda* lambda)
      : lambda_(lambda), invoke_([](void* one) { return (*static_cast<Lambda*>(one))(); }) {}
  int operator()() const { return invoke_(lambda_); }

 private:
  void* lambda_;
  int (*invoke_)(void*);
};

template <Hook&>
constexpr bool kIsFrequent = false;

/// What the stubs jump to. `Kind` is the class of the call: it says whether the call is wanted, and serves the body.
template <class Kind, Hook& kHook, auto kBody>
struct Entry;

template <class Kind, Hook& kHook, class Base, class... Args, int (*kBody)(Base&, Args...)>
struct Entry<Kind, kHook, kBody> {
  static int enter(Args... args) {
    Route& route = kHook.routes[this_thread().route];
    auto* real = reinterpret_cast<int (*)(Args...)>(kHook.target(route));
    if (real == nullptr) [[unlikely]]
      return Kind::kMissing;
    if (!Kind::is_wanted()) [[unlikely]]
      return real(args...);
    auto forward = [=] { return real(args...); };
    Kind call(kHook, route, Forward(&forward));
    try {
      return kBody(call, args...);
    } catch (const std::bad_alloc&) {
      return call.give_up();
    }
  }

  [[gnu::hot, gnu::flatten]] static int enter_frequent(Args... args) { return enter(args...); }

  static constexpr auto function() {
    if constexpr (kIsFrequent<kHook>) {
      return &enter_frequent;
    } else {
      return &enter;
    }
  }
};

}  // namespace hipsentry

#define HIPSENTRY_UNWRAP(...) __VA_OPT__(, ) __VA_ARGS__

// clang-format off
#define HIPSENTRY_EXPORT(Kind, name, body, per_thread_stream)                                        \
  __asm__(".pushsection .text.hipsentry_stubs, \"ax\", @progbits\n"                                  \
          ".globl " #name ", stubs_of_" #name "\n.hidden stubs_of_" #name "\n"                       \
          ".type " #name ", @function\n.balign 16\n" #name ":\nstubs_of_" #name ":\n.cfi_startproc\n" \
          ".irp route, 0, 1, 2, 3, 4, 5, 6, 7\nendbr64\nmov $\\route, %r11b\njmp 1f\n.balign 16\n.endr\n" \
          "1: mov hipsentry_thread@gottpoff(%rip), %r10\nmov %r11b, %fs:(%r10)\n"                    \
          "jmp *entry_of_" #name "(%rip)\n.cfi_endproc\n.size " #name ", . - " #name "\n"            \
          ".popsection\n");                                                                          \
  extern "C" [[gnu::visibility("hidden")]] const char stubs_of_##name[];                             \
  constinit ::hipsentry::Hook hook_of_##name{#name, stubs_of_##name, per_thread_stream};             \
  extern "C" [[gnu::used]] constexpr auto entry_of_##name = ::hipsentry::Entry<Kind, hook_of_##name, body>::function(); \
  [[gnu::used, gnu::section("hipsentry_hooks")]] ::hipsentry::Hook* const listing_of_##name = &hook_of_##name;
// clang-format on

// NOLINTBEGIN(bugprone-macro-parentheses)

/// Follow with the hook's body, which has the function's parameters and `call`.
#define HIPSENTRY_HOOK(Kind, name, parameters)                       \
  static int body_of_##name(Kind& call HIPSENTRY_UNWRAP parameters); \
  using kind_of_##name = Kind;                                       \
  HIPSENTRY_EXPORT(Kind, name, body_of_##name, false)                \
  static int body_of_##name([[maybe_unused]] Kind& call HIPSENTRY_UNWRAP parameters)

/// The same, for a function with a twin whose default stream is the thread's own.
#define HIPSENTRY_HOOK_TWINS(Kind, name, twin, parameters)           \
  static int body_of_##name(Kind& call HIPSENTRY_UNWRAP parameters); \
  HIPSENTRY_EXPORT(Kind, twin, body_of_##name, true)                 \
  HIPSENTRY_HOOK(Kind, name, parameters)

// NOLINTEND(bugprone-macro-parentheses)

/// Put this before a hook that a training step calls thousands of times. Its code is laid out in one piece.
#define HIPSENTRY_FREQUENT(name)           \
  extern ::hipsentry::Hook hook_of_##name; \
  template <>                              \
  constexpr bool kIsFrequent<hook_of_##name> = true;

/// Another function with the same meaning, and the same parameters or the first of them. All must fit in registers
/// unless they are the same.
#define HIPSENTRY_ALIAS(name, original) HIPSENTRY_EXPORT(kind_of_##original, name, body_of_##original, false)

/// A function whose body is one that several APIs share.
#define HIPSENTRY_SAME_CALL(Kind, name, body) HIPSENTRY_EXPORT(Kind, name, body, false)
#define HIPSENTRY_SAME_TWINS(Kind, name, suffix, body) \
  HIPSENTRY_EXPORT(Kind, name, body, false) HIPSENTRY_EXPORT(Kind, name##suffix, body, true)
