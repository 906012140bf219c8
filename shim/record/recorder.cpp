#include "shim/record/recorder.h"

#include <fmt/format.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <climits>
#include <set>
#include <utility>

#include "shim/interpose/thread_state.h"
#include "shim/record/identity.h"
#include "shim/record/live_symbols.h"
#include "shim/record/messages.h"
#include "shim/record/unwinder.h"
#include "shim/record/watchdog.h"
#include "tracer/report/finding_text.h"
#include "tracer/report/suppressions.h"
#include "tracer/text.h"

namespace hipsentry {

std::atomic<Recorder*> Recorder::active = nullptr;

namespace {

std::atomic<bool> given_up = false;

Options options_from_environment() {
  std::vector<std::string> complaints;
  Options options = read_options(environ, complaints);
  for (const std::string& complaint : complaints) warn(complaint + "; it is ignored");
  // The program may change its directory later.
  std::string directory(PATH_MAX, '\0');
  if (!options.output.starts_with('/') && getcwd(directory.data(), directory.size()) != nullptr) {
    options.output = fmt::format("{}/{}", directory.c_str(), options.output);
  }
  return options;
}

}  // namespace

Recorder::Recorder() : options_(options_from_environment()), checker_(dictionary_, history_for(options_.max_trace)) {
  try {
    if (!options_.suppress.empty()) suppressions_ = read_suppressions(options_.suppress);
  } catch (const BadInput& problem) {
    warn(fmt::format("{}; nothing is suppressed", problem.what()));
  }
}

Recorder* Recorder::start() {
  if (given_up || getauxval(AT_SECURE) != 0) return nullptr;
  const KeepErrno keep_errno;
  load_unwinder();
  const std::optional<std::string> python_problem = find_python();
  ForkShield::install(after_fork);

  static std::mutex mutex;
  static Recorder* recorder = nullptr;  // A forked child goes on with its parent's model.
  {
    const Lock lock(mutex);
    if (attached() != nullptr) return attached();
    if (recorder == nullptr) recorder = new Recorder;
    recorder->open_trace();
    active = recorder;
  }
  start_watchdog(*recorder);
  Origin origin{.caller = {.tid = thread_id()}, .stack = StackId{}};
  if (python_problem) recorder->record(origin, Notice{*python_problem});
  if (!has_fast_unwinder()) {
    recorder->record(origin,
                     Notice{"libunwind.so.8 is not installed, so each call's stack takes far longer to capture"});
  }
  return recorder;
}

void Recorder::open_trace() {
  if (pid_ != 0) {
    checker_.start_child();
    standings_.clear();
    chores_.start_child();
  }
  pid_ = getpid();
  Header header = describe_this_process();
  header.start -= clock_.now() / 1000;
  header.history = history_for(options_.max_trace);
  header.suppressions = suppressions_;
  writer_.emplace(
      options_.output, std::move(header), options_.max_trace, dictionary_, checker_,
      [this](const std::string& problem) { complaint_ = problem; },
      [this](Chore chore) { chores_.post(std::move(chore)); });
}

void Recorder::after_fork(bool sound) {
  active = nullptr;
  forget_helper_threads();
  if (!sound) given_up = true;
}

void Recorder::give_up() {
  active = nullptr;
  if (!given_up.exchange(true)) say("hipsentry: out of host memory; checking has stopped\n");
}

void Recorder::capture_stack(Origin& origin) {
  const CallPaths::Start start = start_of(origin);
  const CallLock lock;
  begin_event(origin, start);
}

void Recorder::publish_bounds() {
  const Range bounds = checker_.model().bounds();
  if (bounds.size == 0) return;
  if (bounds.address < lowest_.load(std::memory_order_relaxed)) lowest_ = bounds.address;
  if (bounds.end() > highest_.load(std::memory_order_relaxed)) highest_ = bounds.end();
}

Recorded Recorder::record(Origin& origin, Event&& event) { return record_any(origin, event); }

[[gnu::hot, gnu::flatten]] Site Recorder::begin_event(Origin& origin, const CallPaths::Start& start) {
  if (!origin.stack) [[likely]] {
    const StackId known = stacks_.recognise(start);
    origin.stack = likely(known != CallPaths::kUnknown) ? known : stacks_.unwind_from(start);
  }
  const Site& last = checker_.model().summary.last;
  return {last.seq + 1, std::max(clock_.now(), last.time), origin.api, *origin.stack};
}

bool Recorder::respond(bool is_fault) {
  writer_->write_findings();
  standings_.resize(checker_.findings().all().size(), suppressions_.empty() ? Standing::kShown : Standing::kPending);
  std::vector<size_t> fresh;
  bool error = false;
  for (const FindingLog::Raised& one : checker_.findings().raised()) {
    const Severity severity = checker_.findings().all()[one.index].severity();
    if (one.fresh && severity != Severity::kNote) fresh.push_back(one.index);
    error |= severity == Severity::kError && standings_[one.index] == Standing::kShown;
  }
  const std::string complaint = std::exchange(complaint_, {});
  const bool start_thread = chores_.take_need_for_thread();

  const CallLock::Pause pause;
  if (start_thread) chores_.start_thread();
  if (!complaint.empty()) warn(fmt::format("cannot write the trace: {}. The program and its checks go on.", complaint));
  for (const size_t index : fresh) {
    const bool shown_error = announce(index);
    // After a fault, what happens next is the runtime's business.
    if (shown_error && options_.on_error == OnError::kAbort && !is_fault) std::abort();
    error |= shown_error;
  }
  return error && options_.on_error != OnError::kReport;
}

bool Recorder::announce(size_t index) {
  std::vector<Module> modules;
  std::vector<Frame> frames;
  {
    const CallLock lock;
    std::set<FrameId> frame_ids;
    std::set<ModuleId> module_ids;
    for (const StackId stack : checker_.findings().all()[index].stacks()) {
      for (const FrameId id : dictionary_.stacks[stack].frames) {
        const Frame& frame = dictionary_.frames[id];
        if (!frame.sources.empty() || frame.module == ModuleId{} || !frame_ids.insert(id).second) continue;
        frames.push_back(frame);
        if (module_ids.insert(frame.module).second) modules.push_back(dictionary_.modules[frame.module]);
      }
    }
  }
  const bool from_debug_information = symbolize_live(modules, frames);

  std::string text;
  bool error = false;
  {
    const CallLock lock;
    for (const Frame& frame : frames) {
      dictionary_.frames.put(frame);
      // Stored, these still hold after the program is rebuilt or the trace is moved.
      if (from_debug_information && !frame.sources.empty()) writer_->write_symbols(frame.id);
    }
    const Finding& finding = checker_.findings().all()[index];
    standings_[index] = is_suppressed(finding, dictionary_, suppressions_) ? Standing::kSuppressed : Standing::kShown;
    if (standings_[index] == Standing::kShown) {
      text = finding_text(finding, dictionary_, this_process_text());
      error = finding.severity() == Severity::kError;
    }
    // A bare function name would keep a later report from finding the file and the line.
    for (Frame& frame : frames) {
      frame.sources.clear();
      if (!from_debug_information) dictionary_.frames.put(frame);
    }
  }
  say(text);
  return error;
}

KernelId Recorder::kernel(const std::string& name) {
  constexpr size_t kLongestStoredName = 8 << 10;
  const CallLock lock;
  KernelId& id = kernels_[std::hash<std::string>{}(name)];
  if (id == KernelId{}) id = dictionary_.kernels.add({.name = abbreviate(name, kLongestStoredName)});
  return id;
}

void Recorder::record_exit(int status, bool abrupt) {
  if (pid_ != getpid()) return;  // A child of vfork shares this memory.
  Origin origin{.caller = {.tid = thread_id()}, .stack = StackId{}};
  record(origin, Exit{.status = status & 0xff, .abrupt = abrupt});
  const CallLock lock;
  writer_->trim();
}

void Recorder::sync_to_disk() {
  std::function<void()> sync;
  {
    const CallLock lock;
    sync = writer_->sync_task();
  }
  sync();
}

}  // namespace hipsentry
