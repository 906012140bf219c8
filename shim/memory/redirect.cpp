#include "shim/memory/redirect.h"

#include <fmt/format.h>

#include "shim/process/messages.h"
#include "tracer/base/text.h"

namespace hipsentry {

bool Redirector::allocate(void** out, uint64_t size, int32_t device) {
  // The budget comes first, so that two threads cannot both take the last of it.
  if (!ram_.take(size)) return false;
  if (!gpu_.allocate_in_system_ram(out, size, kind_, device)) {
    ram_.give_back(size);
    return false;
  }
  if (!announced_.exchange(true)) {
    inform(fmt::format("device {} now takes up to {} from system RAM, as {} memory (--redirect never turns this off)",
                       device, size_text(ram_.total()), name_of(kind_)));
  }
  return true;
}

void Redirector::explain_failed_export(const EventLog& log) {
  if (explained_export_.exchange(true)) return;
  const std::string text =
      "hipIpcGetMemHandle failed on a block that was redirected to system RAM, which the driver does not share "
      "between processes. Allocate shared blocks first, while the device has room, or use --redirect never.";
  log.record(Notice{text});
  warn(text);
}

}  // namespace hipsentry
