#include "shim/process/fatal_signals.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <atomic>
#include <csetjmp>
#include <csignal>

#include "shim/interpose/fork_shield.h"
#include "shim/interpose/thread_state.h"
#include "tracer/system/host_memory.h"
#include "tracer/system/keep_errno.h"

// A handler's own stack may be only a few pages. The frame pointer leads an unwinder back from the new one.
extern "C" [[gnu::visibility("hidden")]] void hipsentry_call_on_stack(void* argument, void (*function)(void*),
                                                                      void* top);
__asm__(
    ".pushsection .text\n.globl hipsentry_call_on_stack\n.hidden hipsentry_call_on_stack\n"
    ".type hipsentry_call_on_stack, @function\nhipsentry_call_on_stack:\n.cfi_startproc\n"
    "push %rbp\n.cfi_def_cfa_offset 16\n.cfi_offset %rbp, -16\nmov %rsp, %rbp\n.cfi_def_cfa_register %rbp\n"
    "mov %rdx, %rsp\ncall *%rsi\nleave\n.cfi_def_cfa %rsp, 8\nret\n.cfi_endproc\n"
    ".size hipsentry_call_on_stack, . - hipsentry_call_on_stack\n.popsection\n");

namespace hipsentry {
namespace {

constexpr std::array kSignals = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
constexpr auto kSignalNames = names("SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE", "SIGABRT");

/// A handler that the program sets later may chain to the shim's. So each time the shim goes in front again it does so
/// with another function, which knows whom it displaced.
constexpr size_t kTurns = 16;

// A signal handler has no way to an object.
constinit std::array<std::array<struct sigaction, kSignals.size()>, kTurns> displaced{};
constinit std::array<size_t, kSignals.size()> turns_used{};
constinit std::mutex installing;
constinit std::atomic<SignalListener> signal_listener = nullptr;
constinit std::atomic<void (*)()> on_giving_up = nullptr;

struct Occurrence {
  int number = 0;
  const void* place = nullptr;
  const void* address = nullptr;
  bool operator==(const Occurrence&) const = default;
};
constinit thread_local Occurrence latest_occurrence;
constinit thread_local sigjmp_buf* way_out = nullptr;  ///< Set while the listener runs.

size_t index_of(int number) {
  return static_cast<size_t>(std::find(kSignals.begin(), kSignals.end(), number) - kSignals.begin());
}

/// While it lives, the thread can get the signal again, and does so if it takes too long.
class Deadline {
 public:
  explicit Deadline(int number) {
    sigevent event{};
    event.sigev_notify = SIGEV_THREAD_ID;
    event.sigev_signo = number;
    event._sigev_un._tid = static_cast<pid_t>(syscall(SYS_gettid));
    constexpr itimerspec kPatience{{}, {10, 0}};
    if (syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer_) == 0)
      syscall(SYS_timer_settime, timer_, 0, &kPatience, nullptr);
    sigset_t fatal;
    sigemptyset(&fatal);
    for (const int one : kSignals) sigaddset(&fatal, one);
    pthread_sigmask(SIG_UNBLOCK, &fatal, &blocked_);
  }
  Deadline(const Deadline&) = delete;
  Deadline& operator=(const Deadline&) = delete;
  ~Deadline() {
    syscall(SYS_timer_delete, timer_);
    pthread_sigmask(SIG_SETMASK, &blocked_, nullptr);
  }

 private:
  int timer_ = -1;
  sigset_t blocked_{};
};

void tell_listener(const siginfo_t& info, const ucontext_t& context) {
  constexpr size_t kStackSize = 2 << 20;
  constexpr greg_t kWriteBit = 2;
  const bool is_access =
      info.si_code > 0 && info.si_code != SI_KERNEL && (info.si_signo == SIGSEGV || info.si_signo == SIGBUS);
  const Occurrence now{info.si_signo, reinterpret_cast<const void*>(context.uc_mcontext.gregs[REG_RIP]),
                       is_access ? info.si_addr : nullptr};
  // A chain of handlers passes one signal on, or raises it again.
  const bool is_repeat = now == latest_occurrence || (info.si_code <= 0 && now.number == latest_occurrence.number);
  if (is_repeat || this_thread().fork_shields > 0) return;
  latest_occurrence = now;

  struct News {
    Signal signal;
    const void* place;
  } news{{Name(kSignalNames[index_of(now.number)])}, now.place};
  if (is_access) news.signal.address = Address::of(now.address);
  news.signal.write = is_access && (context.uc_mcontext.gregs[REG_ERR] & kWriteBit) != 0;
  void* stack = mmap(nullptr, kStackSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  if (stack == MAP_FAILED) return;
  const Deadline deadline(now.number);
  sigjmp_buf here;
  if (sigsetjmp(here, 0) == 0) {  // NOLINT(cert-err52-cpp): nothing can be thrown out of a signal handler.
    way_out = &here;
    hipsentry_call_on_stack(
        &news,
        [](void* given) {
          signal_listener.load()(static_cast<News*>(given)->signal, static_cast<News*>(given)->place);
        },
        static_cast<char*>(stack) + kStackSize);
  } else {
    on_giving_up.load()();
  }
  way_out = nullptr;
  munmap(stack, kStackSize);
}

void pass_on(const struct sigaction& action, int number, siginfo_t* info, void* context) {
  if (action.sa_handler != SIG_DFL)
    return (action.sa_flags & SA_SIGINFO) != 0 ? action.sa_sigaction(number, info, context) : action.sa_handler(number);
  sigaction(number, &action, nullptr);
  // A fault happens again once the handler returns. A signal that was sent does not.
  if (info == nullptr || info->si_code <= 0) raise(number);
}

template <size_t kTurn>
void on_signal(int number, siginfo_t* info, void* context) {
  if (way_out != nullptr) siglongjmp(*way_out, 1);  // NOLINT(cert-err52-cpp)
  // A handler that chains to this one may give only the number.
  {
    const KeepErrno keep_errno;
    if (!is_readable(Address::of(info)) || !is_readable(Address::of(context)) || info->si_signo != number)
      info = nullptr;
    if (info != nullptr) tell_listener(*info, *static_cast<const ucontext_t*>(context));
  }
  pass_on(displaced[kTurn][index_of(number)], number, info, context);
}

template <size_t... kEach>
constexpr auto handlers_for(std::index_sequence<kEach...> /*turns*/) {
  return std::array{&on_signal<kEach>...};
}
constexpr auto kHandlers = handlers_for(std::make_index_sequence<kTurns>());

}  // namespace

void catch_fatal_signals(SignalListener listener, void (*give_up)()) {
  const KeepErrno keep_errno;
  signal_listener = listener;
  on_giving_up = give_up;
  const Lock lock(installing);
  for (size_t i = 0; i < kSignals.size(); ++i) {
    struct sigaction action {};
    if (turns_used[i] == kTurns || sigaction(kSignals[i], nullptr, &action) != 0 || action.sa_handler == SIG_IGN ||
        std::find(kHandlers.begin(), kHandlers.end(), action.sa_sigaction) != kHandlers.end())
      continue;
    const size_t turn = turns_used[i]++;
    displaced[turn][i] = action;
    // The program's handler gets the mask and the stack that it asked for.
    if (action.sa_handler == SIG_DFL) action.sa_flags = SA_ONSTACK;
    action.sa_flags |= SA_SIGINFO;
    action.sa_sigaction = kHandlers[turn];
    sigaction(kSignals[i], &action, nullptr);
  }
}

}  // namespace hipsentry
