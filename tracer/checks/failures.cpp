// Calls that fail or do not return: api-error, capture-violation and hang.
#include "tracer/checks/facts.h"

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
  if (Finding* finding = context.raise(Kind::kCaptureViolation))
    context.describe(*finding, {BrokenCapture{error, first->begin}});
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
    context.describe(*finding, {FailedCall{error}});
  }
}

void apply(const Context& context, const Hang& hang) {
  Finding* finding = context.raise(Kind::kHang);
  if (finding == nullptr) return;
  const auto open = context.model.open_calls.find(context.caller.tid);
  const OpenCall& call = open != context.model.open_calls.end() ? open->second : context.call;
  context.describe(*finding, {BlockedCall{context.caller.tid, hang.duration, work_in_flight(context.model, &call)}});
}

void apply(const Context& context, const Trouble& trouble) {
  const Kind kind = trouble.is_hang() ? Kind::kHang : Kind::kApiError;
  const uint64_t key = stable_hash(trouble.is_hang() ? "a hang in the log" : trouble.text);
  if (Finding* known = trouble.is_hang() ? context.findings.find(kind, key) : nullptr)
    return quote_once(*known, "detail", trouble.text);
  if (Finding* finding = context.raise(kind, key)) context.describe(*finding, {trouble});
}

}  // namespace hipsentry
