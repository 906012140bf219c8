// A process's end: its last checks, its record and --error-exitcode. The trace does not depend on any of this: without
// it, the end is simply unknown.
#include <unistd.h>

#include <cstdlib>

#include "shim/hooks/shim.h"
#include "shim/memory/teardown.h"
#include "shim/process/exit.h"
#include "shim/process/fatal_signals.h"

namespace hipsentry {
namespace {

void record_exit(int status, bool abrupt) {
  if_recording([&](Shim& shim) {
    shim.recorder.record_exit(status, abrupt);
    // Under `run`, the tool gives the code, for all of the processes.
    if (!shim.options.error_exit_code || std::getenv(kRunVariable) != nullptr || !shim.recorder.has_failed()) return;
    if (!abrupt) std::fflush(nullptr);
    real_exit(*shim.options.error_exit_code);
  });
}

/// Other libraries' destructors run after this one, and may free blocks. A handler registered now runs after them.
[[gnu::destructor]] void at_exit() {
  if (Shim::existing() != nullptr) on_exit([](int status, void* /*data*/) { record_exit(status, false); }, nullptr);
}

}  // namespace

void Shim::catch_crashes() {
  catch_fatal_signals(
      [](const Signal& signal, const void* place) {
        if_recording([&](Shim& shim) { shim.recorder.record_signal(signal, place); });
      },
      [] { existing()->recorder.stop(); });
}

void Shim::watch_the_end() {
  if (options.deep) catch_crashes();
  // Handlers run last to first, so this one still finds the runtime whole.
  pid_t none = 0;
  if ((options.redzone > 0 || options.guard != Guard::kOff) && inspects_at_exit_ == 0 &&
      inspects_at_exit_.compare_exchange_strong(none, getpid()))
    std::atexit([] { if_recording([](Shim& shim) { shim.inspect_live_blocks(); }); });
}

void Shim::inspect_live_blocks() {
  if (inspects_at_exit_ != getpid() || Call::in_progress != nullptr) return;
  bool is_first = true;
  for (const auto& [policies, index] : all_policies()) {
    Origin origin = Origin::of_shim();
    origin.caller.runtime = index;
    const RecorderLog log(recorder, &origin);
    // The table of blocks is shared, and any runtime can read them.
    std::exchange(is_first, false) ? inspect_at_exit(*policies, log, guarded_tensors.painted())
                                   : policies->slack.finish(log);
  }
}

/// Python's multiprocessing ends its workers this way.
extern "C" [[gnu::visibility("default"), noreturn]] void exit_at_once(int status) __asm__("_exit");

void exit_at_once(int status) {
  if (Shim::existing() != nullptr && !may_be_in_signal_handler()) record_exit(status, true);
  real_exit(status);
}

}  // namespace hipsentry
