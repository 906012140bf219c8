#include "tracer/report/phrases.h"

#include <fmt/format.h>

#include "tracer/base/text.h"

namespace hipsentry {
namespace {

std::string noun_for(MemoryKind kind) {
  if (kind == MemoryKind::kDevice) return "block";
  if (kind == MemoryKind::kMapping || kind == MemoryKind::kTensor) return std::string(name_of(kind));
  return fmt::format("{} block", name_of(kind));
}

}  // namespace

std::string block_text(uint64_t size, MemoryKind memory) {
  std::string amount = size_text(size);
  if (amount.ends_with("bytes")) amount.pop_back();
  const std::string_view number = std::string_view(amount).substr(0, amount.find_first_of(". "));
  const bool vowel = number.starts_with('8') || number == "11" || number == "18";
  return fmt::format("{} {} {}", vowel ? "an" : "a", amount, noun_for(memory));
}

std::string place_text(Address address, Range block, MemoryKind memory) {
  const std::string what = block_text(block.size, memory);
  if (address <= block.address) return "the start of " + what;
  if (address == block.end()) return "just past the end of " + what;
  if (address > block.end()) return fmt::format("{} past the end of {}", size_text(address - block.end()), what);
  return fmt::format("{} into {}", size_text(address - block.address), what);
}

std::string freed_text(MemoryKind memory, int64_t age) {
  const char* verb = memory == MemoryKind::kMapping ? "unmapped" : "freed";
  return age <= 0 ? fmt::format("{} earlier", verb) : fmt::format("{} {} earlier", verb, duration_text(age));
}

std::string work_text(const Dictionary& dictionary, const Site& site, KernelId kernel) {
  return kernel != KernelId{} ? dictionary.kernel_name(kernel) : std::string(site.api.text());
}

std::string stream_text(StreamId id) {
  const std::optional<Caller> owner = Streams::owner_of_default(id);
  if (!owner) return "stream " + hex(id);
  const std::string where = owner->device == 0 ? "" : fmt::format(" of device {}", owner->device);
  return owner->tid == 0 ? "the null stream" + where : fmt::format("thread {}'s default stream{}", owner->tid, where);
}

}  // namespace hipsentry
