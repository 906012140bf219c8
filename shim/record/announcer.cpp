#include "shim/record/announcer.h"

#include <unistd.h>

#include <set>

#include "shim/interpose/fork_shield.h"
#include "shim/process/identity.h"
#include "shim/process/messages.h"
#include "tracer/report/finding_text.h"
#include "tracer/report/suppressions.h"
#include "tracer/write/encoder.h"

namespace hipsentry {
namespace {

/// A finding as the program itself is told it.
struct ListedFinding {
  uint64_t id = 0;
  Kind kind{};
  Severity severity{};
  Name api;
  std::string message;
  std::string text;
  uint64_t count = 0;
  bool fails = false;
  HIPSENTRY_LINE("finding", ("id", id), ("kind", kind), ("severity", severity), ("api", api), ("message", message),
                 ("text", text), ("count", count), ("fails", fails))
};

struct UnresolvedFrames {
  std::vector<Module> modules;
  std::vector<Frame> frames;
};

UnresolvedFrames unresolved_frames_of(const Finding& finding, const Dictionary& dictionary) {
  UnresolvedFrames found;
  std::set<FrameId> frame_ids;
  std::set<ModuleId> module_ids;
  for (const StackId stack : finding.stacks()) {
    for (const FrameId id : dictionary.stacks[stack].frames) {
      const Frame& frame = dictionary.frames[id];
      if (!frame.sources.empty() || frame.module == ModuleId{} || !frame_ids.insert(id).second) continue;
      found.frames.push_back(frame);
      if (module_ids.insert(frame.module).second) found.modules.push_back(dictionary.modules[frame.module]);
    }
  }
  return found;
}

}  // namespace

Announcer::Decision Announcer::decision_on(size_t finding) const {
  if (suppressions_.empty()) return Decision::kShown;
  return finding < announced_.size() ? announced_[finding].decision : Decision::kPending;
}

bool Announcer::is_shown(size_t finding) const {
  const Decision decision = decision_on(finding);
  return decision == Decision::kPending ? !is_suppressed(findings_.all()[finding], dictionary_, suppressions_)
                                        : decision == Decision::kShown;
}

std::string Announcer::list_as_json(bool with_notes, const std::vector<std::string>& fail_on) const {
  Encoder lines;
  for (size_t index = 0; index < findings_.all().size(); ++index) {
    const Finding& one = findings_.all()[index];
    const bool fails = one.is_named_in(fail_on);
    // Most notes are never announced. Any other finding is, in a moment, by the thread that has raised it.
    const bool is_announced = index < announced_.size() && announced_[index].decision != Decision::kPending;
    if (!(one.severity() == Severity::kNote ? with_notes || fails : is_announced) || !is_shown(index)) continue;
    lines.line(ListedFinding{
        index, one.kind, one.severity(), one.site.api, one.message,
        is_announced ? announced_[index].text : finding_text(one, dictionary_, this_process_text()), one.count, fails});
  }
  return std::string(lines.text());
}

std::optional<std::string> Announcer::announce(size_t finding) {
  UnresolvedFrames unresolved;
  {
    const CallLock lock;
    unresolved = unresolved_frames_of(findings_.all()[finding], dictionary_);
  }
  const bool from_debug_information = symbolizer_.resolve(unresolved.modules, unresolved.frames);

  std::optional<std::string> text;
  {
    const CallLock lock;
    for (const Frame& frame : unresolved.frames) {
      dictionary_.frames.put(frame);
      // Stored, these still hold after the program is rebuilt or the trace is moved.
      if (from_debug_information && !frame.sources.empty()) store_symbols_(frame.id);
    }
    const Finding& one = findings_.all()[finding];
    announced_.resize(findings_.all().size());
    announced_[finding].decision = Decision::kSuppressed;
    if (!is_suppressed(one, dictionary_, suppressions_)) {
      announced_[finding] = {Decision::kShown, finding_text(one, dictionary_, this_process_text())};
      if (one.severity() != Severity::kNote) {
        text = wants_colour(STDERR_FILENO) ? finding_text(one, dictionary_, this_process_text(), {.colour = true})
                                           : announced_[finding].text;
      }
    }
    // A bare function name would keep a later report from finding the file and the line.
    for (Frame& frame : unresolved.frames) {
      frame.sources.clear();
      if (!from_debug_information) dictionary_.frames.put(frame);
    }
  }
  if (text) say(*text);
  return text;
}

}  // namespace hipsentry
