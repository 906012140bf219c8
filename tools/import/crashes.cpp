#include "tools/import/crashes.h"

#include <fmt/format.h>

#include <utility>

#include "tracer/base/text.h"

namespace hipsentry {
namespace {

constexpr size_t kMostWaiting = 200;

/// Those that say the most go first.
int vagueness_of(const Fault& fault) {
  return !fault.no_address ? 0 : fault.cause ? 1 : fault.address_is_cut || !fault.details.empty() ? 2 : 3;
}

}  // namespace

void Crashes::add(Fault fault, const LineSource& source, std::optional<uint64_t> gpu, PythonLines python) {
  if (python_.empty()) python_ = std::move(python);
  // A later call may free the block, so a fault among calls has to keep its place.
  if (!fault.no_address && processes_.has_calls_in(source.place.file)) return place({std::move(fault), source, gpu});
  const auto repeats = [&](const Sighting& one) {
    return fault.no_address && one.fault.reason == fault.reason && one.fault.kernel == fault.kernel;
  };
  if (waiting_.size() < kMostWaiting && std::none_of(waiting_.begin(), waiting_.end(), repeats))
    waiting_.push_back({std::move(fault), source, gpu});
}

void Crashes::add(KernelLog::Crash crash, const std::string& file) {
  if (crash.pages.size() > 1)
    crash.fault.details.push_back(fmt::format("the kernel logged {}", count_text(crash.pages.size(), "faulting page")));
  waiting_.push_back({std::move(crash.fault), {{}, {file, crash.line}}, std::nullopt, std::move(crash.pages)});
}

void Crashes::add(Trouble trouble, const LineSource& source, PythonLines python) {
  if (troubles_.size() < kMostWaiting) troubles_.push_back({std::move(trouble), source, std::move(python)});
}

/// Null if the sighting is of another crash than those so far.
Crashes::Crash* Crashes::crash_of(const Sighting& sighting) {
  const Fault& fault = sighting.fault;
  for (Crash& crash : crashes_) {
    const Address page = crash.first.fault.address.page();
    const bool is_listed = std::find(sighting.pages.begin(), sighting.pages.end(), page) != sighting.pages.end();
    if (!fault.no_address && (is_listed || fault.address.page() == page)) return &crash;
  }
  if (crashes_.empty()) return nullptr;
  if (fault.no_address) return &crashes_.back();
  if (!sighting.pages.empty() || processes_.owner_of(fault.address, sighting.source.speaker) != nullptr) return nullptr;
  // A process stops at its first fault. So a second address from the same one is from another run.
  const auto& reporters = crashes_.back().reporters;
  const bool is_again =
      std::count(reporters.begin(), reporters.end(), std::pair(sighting.gpu, sighting.source.speaker)) != 0;
  return is_again ? nullptr : &crashes_.back();
}

void Crashes::place(Sighting sighting) {
  constexpr size_t kMostCrashes = 50;
  Fault& fault = sighting.fault;
  Crash* crash = crash_of(sighting);
  if (crash == nullptr) {
    if (crashes_.size() == kMostCrashes) return;
    LoggedProcess* owner = fault.no_address ? nullptr : processes_.owner_of(fault.address, sighting.source.speaker);
    crash = &crashes_.emplace_back(Crash{owner != nullptr ? owner : &processes_.writer_of(sighting.source), sighting});
  } else {
    const Fault& first = crash->first.fault;
    if (!fault.no_address && sighting.pages.empty() && fault.address.page() != first.address.page()) {
      fault.details.push_back(fmt::format("{} faulted too, at {}",
                                          sighting.gpu ? fmt::format("GPU node {}", *sighting.gpu) : "another GPU",
                                          hex(fault.address)));
    }
    if (!fault.kernel.empty() && fault.kernel != first.kernel)
      fault.details.push_back("the log names the kernel " + fault.kernel);
    fault.addendum = true;
    fault.address = first.address;
    fault.cause = first.cause;
  }
  if (crash->reporters.size() < kMostWaiting) crash->reporters.emplace_back(sighting.gpu, sighting.source.speaker);
  crash->process->add(std::move(fault), sighting.source.place);
}

/// The debug agent gives the page, the cause and the kernel on lines of their own.
void Crashes::complete_first_sighting() {
  for (const Sighting& other : waiting_) {
    Fault& first = waiting_.front().fault;
    const bool is_same = other.fault.no_address || other.fault.address.page() == first.address.page();
    if (is_same && first.kernel.empty()) first.kernel = other.fault.kernel;
  }
}

void Crashes::finish(const PythonLines& of_fatal_signal) {
  const auto rank = [](const Sighting& one) { return std::pair(vagueness_of(one.fault), !one.pages.empty()); };
  std::stable_sort(waiting_.begin(), waiting_.end(),
                   [&](const Sighting& a, const Sighting& b) { return rank(a) < rank(b); });
  complete_first_sighting();
  // After a hang, a framework reports an illegal access or a failed launch.
  const auto is_hang = [](const LoggedTrouble& one) { return one.trouble.what == Trouble::What::kGpuHang; };
  const auto hang = std::find_if(troubles_.begin(), troubles_.end(), is_hang);
  if (hang != troubles_.end() && crashes_.empty() && !waiting_.empty() && vagueness_of(waiting_.front().fault) == 3) {
    const LineSource source = hang->source;
    for (const Sighting& one : std::exchange(waiting_, {}))
      troubles_.push_back({{Trouble::What::kGpuHang, one.fault.reason}, source});
  }
  for (Sighting& sighting : waiting_) place(std::move(sighting));
  const PythonLines& python = python_.empty() ? of_fatal_signal : python_;
  if (!crashes_.empty() && !python.empty()) crashes_.front().process->add(Traceback{}, {}, python);
  place_troubles(python);
}

/// A hang in a log that has a fault is that fault's doing.
void Crashes::place_troubles(const PythonLines& of_fatal_signal) {
  LoggedProcess* hung = nullptr;
  const auto by_kind = [](const LoggedTrouble& a, const LoggedTrouble& b) { return a.trouble.what < b.trouble.what; };
  std::stable_sort(troubles_.begin(), troubles_.end(), by_kind);
  for (LoggedTrouble& one : troubles_) {
    if (!one.trouble.is_hang()) {
      processes_.writer_of(one.source).add(std::move(one.trouble), one.source.place, one.python);
    } else if (!crashes_.empty()) {
      place({{.details = {one.trouble.text}, .no_address = true}, one.source});
    } else {
      if (hung == nullptr) hung = &processes_.writer_of(one.source);
      hung->add(std::move(one.trouble), one.source.place, one.python.empty() ? of_fatal_signal : one.python);
    }
  }
}

}  // namespace hipsentry
