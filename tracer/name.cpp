#include <atomic>
#include <string>

#include "tracer/values.h"

namespace hipsentry {
namespace {

// An open-addressed table whose slots are filled once. Slot 0 stands for the empty name, which is also what
// a name becomes when it is absurdly long or the table is full. Neither happens with a real API.
constexpr uint32_t kNameSlots = 4096;
constexpr size_t kLongestName = 256;
std::array<std::atomic<const std::string*>, kNameSlots> name_slots;

}  // namespace

Name::Name(std::string_view text) {
  if (text.empty() || text.size() > kLongestName) return;
  const size_t hash = std::hash<std::string_view>{}(text);
  for (uint32_t probe = 0; probe < kNameSlots - 1; ++probe) {
    const auto slot = static_cast<uint32_t>((hash + probe) % (kNameSlots - 1) + 1);
    const std::string* owner = name_slots[slot].load(std::memory_order_acquire);
    if (owner == nullptr) {
      const auto* mine = new std::string(text);
      if (name_slots[slot].compare_exchange_strong(owner, mine)) {
        owner = mine;
      } else {
        delete mine;
      }
    }
    if (*owner == text) {
      index_ = slot;
      return;
    }
  }
}

std::string_view Name::text() const {
  return index_ == 0 ? std::string_view("") : std::string_view(*name_slots[index_].load(std::memory_order_acquire));
}

}  // namespace hipsentry
