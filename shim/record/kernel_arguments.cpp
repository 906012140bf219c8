#include "shim/record/kernel_arguments.h"

#include <cstring>
#include <set>

#include "shim/record/recorder.h"

namespace hipsentry {
namespace {

constexpr size_t kWordSize = sizeof(uint64_t);

/// An element-wise kernel's array of pointers is no larger. Bigger structs have unused slots with stale words.
constexpr size_t kLargestPacked = 64;

/// A word outside these is no pointer to GPU memory.
Range known_addresses() {
  const Recorder* recorder = Recorder::attached();
  if (recorder == nullptr) return {};
  const Address lowest = recorder->lowest();
  return {lowest, std::max(recorder->highest(), lowest) - lowest};
}

/// A matrix kernel's struct has each of a few pointers many times over.
bool is_repeat(Address word, std::span<const Argument> earlier) {
  constexpr size_t kCompared = 6;
  bool found = false;
  for (const Argument& one : earlier.last(std::min(earlier.size(), kCompared))) found |= one.address == word;
  return found;
}

void scan(const Parameter& parameter, uint32_t index, const char* bytes, Range known,
          std::vector<Argument>& arguments) {
  const size_t first = arguments.size();
  const bool declared = parameter.pointer;
  const Range wanted = declared ? Range{{1}, UINT64_MAX} : known;
  const char* last = bytes + parameter.size - kWordSize;
  for (const char* at = bytes + round_up(parameter.offset, kWordSize) - parameter.offset; at <= last; at += kWordSize) {
    Address word;
    std::memcpy(&word.value, at, kWordSize);
    if (word - wanted.address >= wanted.size) [[likely]]
      continue;
    if (parameter.size > kLargestPacked && is_repeat(word, std::span(arguments).subspan(first))) continue;
    Argument& argument = arguments.emplace_back();
    argument.index = index;
    argument.address = word;
    if (!declared) argument.in = Passing::kWord;
  }
  if (!declared && parameter.size <= kLargestPacked && (arguments.size() - first) * kWordSize == parameter.size) {
    for (size_t i = first; i < arguments.size(); ++i) arguments[i].in = Passing::kPacked;
  }
}

/// `extra` is {1, buffer, 2, &size, end}.
std::string_view packed_buffer(void** extra) {
  if (extra == nullptr || Address::of(extra[0]).value != 1 || extra[1] == nullptr || Address::of(extra[2]).value != 2 ||
      extra[3] == nullptr) {
    return {};
  }
  uint32_t size = 0;  // Some callers point at an int.
  std::memcpy(&size, extra[3], sizeof size);
  return {static_cast<const char*>(extra[1]), size};
}

struct Layouts {
  std::mutex mutex;
  std::set<Layout> all;
};

}  // namespace

const Layout* shared_layout(const Layout& layout) {
  auto& layouts = immortal<Layouts>();
  const Lock lock(layouts.mutex);
  return &*layouts.all.insert(layout).first;
}

[[gnu::hot, gnu::flatten, gnu::noinline]] Launch launch_of(const KnownKernel& kernel, Handle stream, Dimensions grid,
                                                           Dimensions block, void** pointers, void** extra) {
  const std::string_view buffer = packed_buffer(extra);
  Launch launch{.kernel = kernel.id, .stream = stream, .grid = grid, .block = block};
  launch.opaque = !kernel.layout || (!kernel.layout->empty() && pointers == nullptr && buffer.empty());
  if (launch.opaque) return launch;
  constexpr size_t kUsuallyEnough = 40;  // And still a size that malloc keeps at hand.
  launch.args.reserve(kUsuallyEnough);
  const Range known = known_addresses();
  for (uint32_t index = 0; index < kernel.layout->size(); ++index) {
    const Parameter& parameter = (*kernel.layout)[index];
    if (parameter.size < kWordSize) continue;
    if (pointers != nullptr && pointers[index] != nullptr) {
      scan(parameter, index, static_cast<const char*>(pointers[index]), known, launch.args);
    } else if (parameter.offset + parameter.size <= buffer.size()) {
      scan(parameter, index, buffer.data() + parameter.offset, known, launch.args);
    }
  }
  return launch;
}

NodeWork kernel_work(const KnownKernel& kernel, void** pointers, void** extra) {
  return {.kernel = kernel.id, .args = launch_of(kernel, {}, {}, {}, pointers, extra).args};
}

}  // namespace hipsentry
