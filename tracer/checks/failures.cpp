// Calls that fail or do not return: api-error, capture-violation and hang.
#include <fmt/format.h>

#include "tracer/checks/phrases.h"
#include "tracer/text.h"

namespace hipsentry {
namespace {

/// The same in every process, unlike std::hash, so that a replay finds the keys of a checkpoint.
uint64_t stable_hash(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char letter : text) hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3;
  return hash;
}

/// Only the first call to break a capture is to blame. The runtime fails many after it.
bool report_broken_capture(const Context& context, const Error& error) {
  auto& captures = context.model.graphs.captures;
  const Capture* first = nullptr;
  for (auto& [seq, capture] : captures) {
    if (first == nullptr && !capture.broken) first = &capture;
    capture.broken = true;
  }
  if (first == nullptr) return !captures.empty();
  if (Finding* finding = context.raise(Kind::kCaptureViolation)) {
    finding->message =
        error.cause == Cause::kBreaksCapture
            ? fmt::format(
                  "this call is not allowed while a stream is being captured: it failed with {} and broke the capture",
                  error.name.text())
            : fmt::format("the capture is broken ({}), by an earlier call that hipsentry does not hook",
                          error.name.text());
    finding->relate("capture", fmt::format("begun by {}", first->begin.api.text()), first->begin.stack);
  }
  return true;
}

}  // namespace

void report_failure(const Context& context, const Error& error) {
  if (error.cause == Cause::kRefused || report_sticky_error(context, error, false)) return;
  const bool about_capture = error.cause == Cause::kBreaksCapture || error.cause == Cause::kCaptureBroken;
  if (about_capture && report_broken_capture(context, error)) return;
  // Libraries probe by failing, from many places, so the call site is no part of the key.
  if (Finding* finding =
          context.raise(Kind::kApiError, stable_hash(context.site.api.text()) + static_cast<uint32_t>(error.code))) {
    finding->message = fmt::format("the call failed with {} ({})", error.name.text(), error.code);
  }
}

void apply(const Context& context, const Hang& hang) {
  Finding* finding = context.raise(Kind::kHang);
  if (finding == nullptr) return;
  finding->message =
      fmt::format("thread {} has been blocked in this call for {}", context.caller.tid, duration_text(hang.duration));
  const auto open = context.model.open_calls.find(context.caller.tid);
  relate_unfinished_work(*finding, context.model, context.dictionary,
                         open != context.model.open_calls.end() ? &open->second : &context.call);
}

}  // namespace hipsentry
