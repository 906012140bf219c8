#include "shim/record/kernel_arguments.h"

#include <emmintrin.h>

#include <bit>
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
  if (recorder == nullptr) [[unlikely]]
    return {};
  const Address lowest = recorder->lowest();
  return {lowest, std::max(recorder->highest(), lowest) - lowest};
}

/// A matrix kernel's struct has each of a few pointers many times over.
bool is_repeat(Address word, std::span<const Argument> earlier) {
  constexpr size_t kCompared = 6;
  for (const Argument& one : earlier.last(std::min(earlier.size(), kCompared))) {
    if (one.address == word) return true;
  }
  return false;
}

/// Tells from their upper halves which of several words may lie in a range.
class Sieve {
 public:
  static constexpr size_t kBytes = 8 * kWordSize;

  // The comparison is signed, so both sides are moved by the sign bit.
  explicit Sieve(Range range)
      : floor_(all(upper(range.address) + kSignBit)),
        width_(all(upper(range.end()) - upper(range.address) + kSignBit)) {}

  /// A bit for each word.
  unsigned passed(const char* words) const { return ~(outside(words) | outside(words + kBytes / 2) << 4) & 0xff; }

 private:
  using Lanes [[gnu::vector_size(16)]] = uint32_t;
  static constexpr uint32_t kSignBit = 1U << 31;

  static uint32_t upper(Address address) { return static_cast<uint32_t>(address.value >> 32); }
  static Lanes all(uint32_t value) { return Lanes{} + value; }

  unsigned outside(const char* words) const {
    const auto* halves = reinterpret_cast<const float*>(words);
    const auto uppers = Lanes(_mm_shuffle_ps(_mm_loadu_ps(halves), _mm_loadu_ps(halves + 4), _MM_SHUFFLE(3, 1, 3, 1)));
    return static_cast<unsigned>(_mm_movemask_ps(__m128(_mm_cmpgt_epi32(__m128i(uppers - floor_), __m128i(width_)))));
  }

  Lanes floor_;
  Lanes width_;
};

Address word_at(const char* at) {
  Address word;
  std::memcpy(&word.value, at, kWordSize);
  return word;
}

void add(std::vector<Argument>& arguments, uint32_t index, Address word, std::optional<Passing> in) {
  Argument& argument = arguments.emplace_back();
  argument.index = index;
  argument.address = word;
  argument.in = in;
}

/// A large struct, nearly all of whose words are no pointers.
[[gnu::hot, gnu::flatten, gnu::noinline]] void scan_large(uint32_t index, const char* at, const char* end, Range known,
                                                          std::vector<Argument>& arguments) {
  const size_t first = arguments.size();
  const Sieve sieve(known);
  for (; at < end; at += Sieve::kBytes) {
    const auto left = static_cast<size_t>(end - at);
    for (unsigned words = left >= Sieve::kBytes ? sieve.passed(at) : (1U << left / kWordSize) - 1; words != 0;
         words &= words - 1) {
      const Address word = word_at(at + static_cast<unsigned>(std::countr_zero(words)) * kWordSize);
      if (word - known.address < known.size && !is_repeat(word, std::span(arguments).subspan(first)))
        add(arguments, index, word, Passing::kWord);
    }
  }
}

void scan(const Parameter& parameter, uint32_t index, const char* bytes, Range known,
          std::vector<Argument>& arguments) {
  const char* at = bytes + round_up(parameter.offset, kWordSize) - parameter.offset;
  const char* end = bytes + parameter.size;
  const bool declared = parameter.pointer;
  if (!declared && parameter.size > kLargestPacked) return scan_large(index, at, end, known, arguments);
  const Range wanted = declared ? Range{{1}, UINT64_MAX} : known;
  size_t found = 0;
  for (; at + kWordSize <= end; at += kWordSize) {
    const Address word = word_at(at);
    if (word - wanted.address >= wanted.size) continue;
    add(arguments, index, word, declared ? std::nullopt : std::optional(Passing::kPacked));
    ++found;
  }
  if (declared || found == 0 || found * kWordSize == parameter.size) return;
  for (Argument& argument : std::span(arguments).last(found)) argument.in = Passing::kWord;
}

/// `extra` is {1, buffer, 2, &size, end}.
std::string_view packed_buffer(void** extra) {
  if (likely(extra == nullptr) || Address::of(extra[0]).value != 1 || extra[1] == nullptr ||
      Address::of(extra[2]).value != 2 || extra[3] == nullptr) {
    return {};
  }
  uint32_t size = 0;  // Some callers point at an int.
  std::memcpy(&size, extra[3], sizeof size);
  return {static_cast<const char*>(extra[1]), size};
}

struct Layouts {
  std::mutex mutex;
  std::pmr::monotonic_buffer_resource store;  ///< Side by side, they stay in the caches.
  std::set<Layout> all;
};

}  // namespace

const Layout* shared_layout(const Layout& layout) {
  auto& layouts = immortal<Layouts>();
  const Lock lock(layouts.mutex);
  const auto known = layouts.all.find(layout);
  return known != layouts.all.end() ? &*known : &*layouts.all.emplace(layout, &layouts.store).first;
}

[[gnu::hot, gnu::flatten, gnu::noinline]] Launch launch_of(const KnownKernel& kernel, Handle stream, Dimensions grid,
                                                           Dimensions block, void** pointers, void** extra) {
  const std::string_view buffer = packed_buffer(extra);
  Launch launch{.kernel = kernel.id, .stream = stream, .grid = grid, .block = block};
  launch.opaque = !kernel.layout || (!kernel.layout->empty() && pointers == nullptr && buffer.empty());
  if (launch.opaque) [[unlikely]]
    return launch;
  constexpr size_t kUsuallyEnough = 40;  // And still a size that malloc keeps at hand.
  launch.args.reserve(kUsuallyEnough);
  const Range known = known_addresses();
  for (uint32_t index = 0; index < kernel.layout->size(); ++index) {
    const Parameter& parameter = (*kernel.layout)[index];
    if (parameter.size < kWordSize) continue;
    const char* bytes = pointers != nullptr ? static_cast<const char*>(pointers[index]) : nullptr;
    if (!likely(bytes != nullptr) && parameter.offset + parameter.size <= buffer.size())
      bytes = &buffer[parameter.offset];
    if (bytes != nullptr) scan(parameter, index, bytes, known, launch.args);
  }
  return launch;
}

NodeWork kernel_work(const KnownKernel& kernel, void** pointers, void** extra) {
  return {.kernel = kernel.id, .args = launch_of(kernel, {}, {}, {}, pointers, extra).args};
}

}  // namespace hipsentry
