#include <algorithm>
#include <atomic>
#include <cstring>
#include <functional>

#include "tracer/base/values.h"

namespace hipsentry {
namespace {

// An open-addressed table whose slots are filled once, each with the place of a name. Place 0 has the empty name, which
// is also what a name becomes when it is absurdly long or the table is full. Neither happens with a real API.
constexpr uint32_t kNameSlots = 4096;
constexpr size_t kLongestName = 256;
std::array<std::atomic<uint32_t>, kNameSlots> name_slots;
std::atomic<size_t> name_bytes_used = Name::kPrefix;

bool is_plain_letter(char letter) { return letter >= ' ' && letter != '"' && letter != '\\'; }

}  // namespace

std::array<char, Name::kStoreSize> Name::store;

Name::Name(std::string_view text) {
  if (text.empty() || text.size() > kLongestName) return;
  const size_t hash = std::hash<std::string_view>{}(text);
  uint32_t mine = 0;
  for (uint32_t probe = 0; probe < kNameSlots; ++probe) {
    std::atomic<uint32_t>& slot = name_slots[(hash + probe) % kNameSlots];
    place_ = slot.load(std::memory_order_acquire);
    if (place_ == 0) {
      if (mine == 0) mine = keep(text);
      if (mine == 0 || slot.compare_exchange_strong(place_, mine)) place_ = mine;
    }
    if (place_ == 0 || this->text() == text) return;
  }
  place_ = 0;
}

uint32_t Name::keep(std::string_view text) {
  const size_t place = name_bytes_used.fetch_add(kPrefix + text.size());
  if (place + kPrefix + text.size() >= store.size()) return 0;
  const bool plain = std::all_of(text.begin(), text.end(), is_plain_letter);
  const Prefix prefix{static_cast<uint16_t>(text.size()), plain};
  std::memcpy(&store[place], &prefix, kPrefix);
  std::memcpy(&store[place + kPrefix], text.data(), text.size());
  return static_cast<uint32_t>(place);
}

}  // namespace hipsentry
