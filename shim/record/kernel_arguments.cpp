#include "shim/record/kernel_arguments.h"

#include <cstring>

#include "shim/interpose/fork_shield.h"
#include "tracer/base/switches.h"

namespace hipsentry {
namespace {

constexpr size_t kWordSize = sizeof(uint64_t);

/// An element-wise kernel's array of pointers is no larger. Bigger structs have unused slots with stale words.
constexpr size_t kLargestPacked = 64;

/// A matrix kernel's struct has each of a few pointers many times over.
Argument* find_repeat(Address word, std::span<Argument> earlier) {
  constexpr size_t kCompared = 6;
  for (Argument& one : earlier.last(std::min(earlier.size(), kCompared))) {
    if (one.address == word) return &one;
  }
  return nullptr;
}

Address word_at(const char* at) {
  Address word;
  std::memcpy(&word.value, at, kWordSize);
  return word;
}

Argument& add(std::vector<Argument>& arguments, uint32_t index, Address word, std::optional<Passing> in) {
  Argument& argument = arguments.emplace_back();
  argument.index = index;
  argument.address = word;
  argument.in = in;
  return argument;
}

/// Nothing for a word deep inside a large struct, about which its place says nothing.
std::optional<Member> member_at(const char* word, std::string_view parameter) {
  constexpr size_t kLargestDescribed = 512;
  constexpr uint64_t kLargestCount = uint64_t{1} << 36;
  const auto offset = static_cast<size_t>(word - parameter.data());
  const uint64_t next = offset + 2 * kWordSize <= parameter.size() ? word_at(word + kWordSize).value : 0;
  const Member member{static_cast<uint16_t>(offset),
                      static_cast<uint16_t>(std::min<size_t>(parameter.size(), UINT16_MAX)),
                      next != 0 && next < kLargestCount};
  return offset == 0 || parameter.size() <= kLargestDescribed || member.is_near_end() ? std::optional(member)
                                                                                      : std::nullopt;
}

/// A struct with other members than pointers. In a large one, nearly all words are no pointers.
void scan_struct(uint32_t index, std::string_view parameter, const char* at, bool with_members,
                 const KnownAddresses& known, std::vector<Argument>& arguments) {
  const size_t first = arguments.size();
  struct [[gnu::packed, gnu::may_alias]] Word {
    uint64_t value;
  };
  const std::span words(reinterpret_cast<const Word*>(at), static_cast<size_t>(parameter.end() - at) / kWordSize);
  const auto is_known = [&known, bounds = known.bounds()](const Word& word) {
    return Address{word.value} - bounds.address < bounds.size && known.may_have({word.value});
  };
  for (auto word = words.begin(); (word = std::find_if(word, words.end(), is_known)) != words.end(); ++word) {
    Argument* argument = find_repeat({word->value}, std::span(arguments).subspan(first));
    if (argument == nullptr) argument = &add(arguments, index, {word->value}, Passing::kWord);
    // Of a word's places, the struct's start says most, and next the last.
    if (with_members && (!argument->member || argument->member->offset != 0))
      argument->member = member_at(reinterpret_cast<const char*>(&*word), parameter);
  }
}

bool has_only_pointers(std::string_view parameter, Range known) {
  if (parameter.size() > kLargestPacked || parameter.size() % kWordSize != 0) return false;
  for (const char* at = parameter.begin(); at != parameter.end(); at += kWordSize) {
    if (word_at(at) - known.address >= known.size) return false;
  }
  return true;
}

void scan(const Parameter& parameter, uint32_t index, const char* bytes, bool with_members, const KnownAddresses& known,
          std::vector<Argument>& arguments) {
  const std::string_view whole(bytes, parameter.size);
  const size_t before_first_word = round_up(parameter.offset, kWordSize) - parameter.offset;
  if (parameter.pointer) {
    if (word_at(bytes).is_null()) return;
    Argument& argument = add(arguments, index, word_at(bytes), std::nullopt);
    if (parameter.effect != Effect::kUnknown) argument.effect = parameter.effect;
  } else if (before_first_word == 0 && has_only_pointers(whole, known.bounds())) {
    for (const char* at = whole.begin(); at != whole.end(); at += kWordSize)
      add(arguments, index, word_at(at), Passing::kPacked);
  } else {
    scan_struct(index, whole, bytes + before_first_word, with_members, known, arguments);
  }
}

}  // namespace

/// `extra` is {1, buffer, 2, &size, end}.
std::string_view KernelArguments::buffer_in(void** extra) {
  if (Address::of(extra[0]).value != 1 || extra[1] == nullptr || Address::of(extra[2]).value != 2 ||
      extra[3] == nullptr) {
    return {};
  }
  uint32_t size = 0;  // Some callers point at an int.
  std::memcpy(&size, extra[3], sizeof size);
  return {static_cast<const char*>(extra[1]), size};
}

const Layout* LayoutStore::keep(const Layout& layout) {
  const CallLock lock;
  return &*layouts_.insert(layout).first;
}

Launch launch_of(const KnownKernel& kernel, Handle stream, Dimensions grid, Dimensions block, KernelArguments arguments,
                 const KnownAddresses& known) {
  const auto [pointers, buffer] = arguments;
  Launch launch{.kernel = kernel.id, .stream = stream, .grid = grid, .block = block};
  launch.opaque = !kernel.layout || (!kernel.layout->empty() && pointers == nullptr && buffer.empty());
  if (launch.opaque) return launch;
  constexpr size_t kUsuallyEnough =
      1024 / sizeof(Argument);  // The most that malloc serves from a cache of the thread's.
  launch.args.reserve(kUsuallyEnough);
  const bool with_members = kernel.needs_members && is_on(Switch::kStructMembers);
  for (uint32_t index = 0; index < kernel.layout->size(); ++index) {
    const Parameter& parameter = (*kernel.layout)[index];
    if (parameter.size < kWordSize) continue;
    const char* bytes = pointers != nullptr ? static_cast<const char*>(pointers[index]) : nullptr;
    if (bytes == nullptr && parameter.offset + parameter.size <= buffer.size()) bytes = &buffer[parameter.offset];
    if (bytes != nullptr) scan(parameter, index, bytes, with_members, known, launch.args);
  }
  return launch;
}

NodeWork kernel_work(const KnownKernel& kernel, KernelArguments arguments, const KnownAddresses& known) {
  return {.kernel = kernel.id, .args = launch_of(kernel, {}, {}, {}, arguments, known).args};
}

}  // namespace hipsentry
