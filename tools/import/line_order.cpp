#include "tools/import/line_order.h"

#include <map>
#include <set>

#include "tools/import/log_text.h"
#include "tools/import/speaker.h"

namespace hipsentry {
namespace {

/// How many more times go up than down, for each process on its own.
class Trend {
 public:
  void add(const Speaker& speaker, double time) {
    const auto [last, is_first] = last_.try_emplace(speaker, time);
    balance += time > last->second ? 1 : time < last->second ? -1 : 0;
    last->second = time;
  }

  int64_t balance = 0;

 private:
  std::map<Speaker, double> last_;
};

struct PluginCall {
  uint64_t address;
  bool frees;
};

template <class Iterator>
size_t count_surprises(Iterator call, const Iterator& end) {
  std::set<uint64_t> live;
  size_t surprises = 0;
  for (; call != end; ++call) {
    const bool is_expected = call->frees ? live.erase(call->address) == 1 : live.insert(call->address).second;
    surprises += is_expected ? 0 : 1;
  }
  return surprises;
}

}  // namespace

bool is_newest_first(const std::vector<LogLine>& lines) {
  Trend by_runtime;
  Trend by_prefix;
  std::vector<PluginCall> calls;
  bool ends_in_fault = false;
  for (const LogLine& line : lines) {
    const auto freed = hex_after(line.text, "Freeing memory at");
    if (const auto address = freed ? freed : hex_after(line.text, " bytes at")) {
      calls.push_back({*address, freed.has_value()});
      ends_in_fault = false;
    }
    ends_in_fault |= after(line.text, "Memory access fault").has_value();
    if (const auto microsecond = microsecond_of(line.text))
      by_runtime.add(speaker_of(line.text), static_cast<double>(*microsecond));
    // The kernel's lines may have been pasted in from elsewhere, and are read in either order.
    const Prefix prefix = prefix_of(line.text);
    if (prefix.time && !after(line.text, "amdgpu")) by_prefix.add(prefix.speaker, *prefix.time);
  }
  for (const int64_t balance : {by_runtime.balance, by_prefix.balance}) {
    if (balance != 0) return balance < 0;
  }
  return !ends_in_fault && count_surprises(calls.rbegin(), calls.rend()) < count_surprises(calls.begin(), calls.end());
}

}  // namespace hipsentry
