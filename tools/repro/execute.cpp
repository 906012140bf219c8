#include "tools/repro/execute.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "tools/launch/process_calls.h"
#include "tools/repro/runtime_library.h"
#include "tools/repro/script.h"
#include "tracer/base/bad_input.h"
#include "tracer/base/text.h"

namespace hipsentry {
namespace {

/// Shared with the child that makes the calls, since a call may well kill it.
struct ChildProgress {
  std::array<char, 1024> runtime;  ///< Its path, or why it would not load.
  bool loaded;
  size_t matched;
  bool differed;
  std::array<char, 64> result;
};

class Performer {
 public:
  Performer(const Script& script, void* library) : library_(library), variables_(script.variables) {}

  /// The name of the call's result. Every argument of these functions travels in an integer register.
  std::string perform(const Step& step) {
    std::array<uint64_t, 6> words{};
    for (size_t i = 0; i < step.arguments.size(); ++i) words.at(i) = word_of(step.arguments[i]);
    const auto function =
        find<int(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t)>(std::string(step.function));
    if (function == nullptr) return "no such function";
    return find<const char*(int)>("hipGetErrorName")(std::apply(function, words));
  }

 private:
  template <class Function>
  Function* find(const std::string& name) const {
    return reinterpret_cast<Function*>(dlsym(library_, name.c_str()));
  }

  uint64_t word_of(const Value& value) {
    const auto device = static_cast<uint32_t>(value.number);
    switch (value.form) {
      case Value::Form::kResult:
        return Address::of(&variables_[value.number]).value;
      case Value::Form::kVariable:
        return variables_[value.number] + value.offset;
      case Value::Form::kPinnedBuffer:
      case Value::Form::kHostBuffer:
        // An earlier, smaller buffer stays, since a copy may still be using it.
        if (value.number > host_.size) host_ = {Address::of(std::calloc(value.number, 1)), value.number};
        return host_.address.value;
      case Value::Form::kProperties:  // Pinned, on a device.
        structure_ = {1, 0, 1, device};
        return Address::of(structure_.data()).value;
      case Value::Form::kAccess:
        structure_ = {1, device, static_cast<uint32_t>(value.offset)};
        return Address::of(structure_.data()).value;
      case Value::Form::kCallback:
        return reinterpret_cast<uint64_t>(+[](void*, int, void*) {});
      default:
        return value.number;
    }
  }

  void* library_;
  std::vector<uint64_t> variables_;
  Range host_;
  alignas(8) std::array<uint32_t, 16> structure_{};
};

std::string recorded_result(const Step& step) {
  return step.error ? std::string(step.error->name.text()) : "hipSuccess";
}

[[noreturn]] void perform_all(const Script& script, const std::string& runtime, ChildProgress& progress) {
  constexpr unsigned kLongestCall = 120;
  disable_core_files();
  void* library = open_runtime(runtime);
  Dl_info found{};
  progress.loaded = library != nullptr && dladdr(dlsym(library, "hipGetErrorName"), &found) != 0;
  std::strncpy(progress.runtime.data(),
               progress.loaded      ? found.dli_fname
               : library != nullptr ? "it is not a HIP runtime"
                                    : dlerror(),
               progress.runtime.size() - 1);
  Performer performer(script, library);
  for (; progress.loaded && progress.matched < script.steps.size(); ++progress.matched) {
    alarm(kLongestCall);
    const Step& step = script.steps[progress.matched];
    const std::string result = performer.perform(step);
    result.copy(progress.result.data(), progress.result.size() - 1);
    progress.result.at(std::min(result.size(), progress.result.size() - 1)) = '\0';
    progress.differed = result != recorded_result(step);
    if (progress.differed) break;
  }
  _exit(0);
}

Script script_to_execute(const ProcessReport& process, uint64_t until) {
  std::vector<TracedCall> calls = read_calls(process.replay->trace, until, [](Record& record) {
    return !std::holds_alternative<Launch>(record.event) && !std::holds_alternative<TensorAlloc>(record.event) &&
           !std::holds_alternative<TensorFree>(record.event);
  });
  // A call that the shim refused never reached a runtime. The last wait lets a fault arrive.
  std::erase_if(calls, [](const TracedCall& call) { return call.error && call.error->cause == Cause::kRefused; });
  calls.push_back({{.site = process.model().summary.last,
                    .caller = calls.empty() ? Caller{} : calls.back().record.caller,
                    .event = Sync{}}});
  return script_of(calls);
}

}  // namespace

Execution execute_trace(const ProcessReport& process, const std::string& runtime, uint64_t until) {
  const Script script = script_to_execute(process, until);
  void* shared = mmap(nullptr, sizeof(ChildProgress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  const pid_t child = shared != MAP_FAILED ? fork() : -1;
  if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot start the replay");
  if (child == 0) perform_all(script, runtime, *static_cast<ChildProgress*>(shared));
  int status = 0;
  waitpid(child, &status, 0);
  const ChildProgress progress = *static_cast<ChildProgress*>(shared);
  munmap(shared, sizeof progress);
  if (!progress.loaded)
    throw BadInput(fmt::format("--execute needs a HIP runtime, which --runtime can name: {}", progress.runtime.data()));

  const bool faulted = std::any_of(process.findings.begin(), process.findings.end(),
                                   [](const Finding& one) { return one.kind == Kind::kGpuFault; });
  const bool died = WIFSIGNALED(status);
  // A fault is delivered on another thread, and can kill the child after its last call has returned.
  const auto reached =
      script.steps.begin() + static_cast<ptrdiff_t>(std::min(progress.matched, script.steps.size() - (died ? 1 : 0)));
  const auto failure =
      std::find_if(script.steps.begin(), reached, [](const Step& step) { return step.error.has_value(); });
  Json json = {{"rank", or_null(process.header().rank)},
               {"pid", process.header().pid},
               {"runtime", progress.runtime.data()},
               {"calls", progress.matched},
               {"left_out", script.unresolved},
               {"same", !progress.differed && died == faulted},
               {"first_difference", nullptr}};
  std::string outcome = fmt::format("all {} gave the recorded results", count_text(progress.matched, "call"));
  if (progress.differed || died) {
    const std::string now = !died                         ? progress.result.data()
                            : WTERMSIG(status) == SIGALRM ? "a hang"
                                                          : fmt::format("death by signal {}", WTERMSIG(status));
    const std::string then = died && faulted ? "a GPU fault" : recorded_result(*reached);
    outcome = fmt::format("{} at event {}, {}: recorded {}, now {}",
                          json["same"] == true ? "it fails again" : "the results first differ", reached->site.seq,
                          reached->function, then, now);
    if (json["same"] == false)
      json["first_difference"] = {
          {"seq", reached->site.seq}, {"api", reached->function}, {"recorded", then}, {"now", now}};
  } else if (faulted) {
    outcome += ", but the recorded fault did not come";
  } else if (failure != reached) {
    outcome += fmt::format("; {} at event {} fails again with {}", failure->function, failure->site.seq,
                           recorded_result(*failure));
  }
  json["text"] = outcome;
  return {printable(fmt::format("{}, executed on {}: {}.", process.name(), progress.runtime.data(), outcome)) +
              "\n  Kernels and graphs were not run again" +
              (script.unresolved > 0
                   ? fmt::format(", nor {} on memory from elsewhere.\n", count_text(script.unresolved, "call"))
                   : ".\n"),
          json};
}

}  // namespace hipsentry
