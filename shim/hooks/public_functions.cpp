// The functions of hipsentry.h. None of them starts the shim, so a process that calls no GPU still leaves no trace.
#include "shim/hooks/shim.h"

namespace hipsentry {

#pragma GCC visibility push(default)
extern "C" {

void hipsentry_pool_alloc(const void* piece, size_t size) { record_piece(TensorAlloc{Address::of(piece), size}); }
void hipsentry_pool_free(const void* piece) { record_piece(TensorFree{Address::of(piece)}); }

void hipsentry_label_push(const char* text) { Shim::record_label(text != nullptr ? text : ""); }
void hipsentry_label_pop() { Shim::record_label(nullptr); }

int hipsentry_is_active() { return Shim::is_active() ? 1 : 0; }

size_t hipsentry_findings(char* buffer, size_t size, int with_notes) {
  std::string lines;
  if_recording([&](Shim& shim) { lines = shim.recorder.findings_as_json(with_notes != 0); });
  if (size > 0) buffer[lines.copy(buffer, size - 1)] = '\0';
  return lines.size();
}
}
#pragma GCC visibility pop

}  // namespace hipsentry
