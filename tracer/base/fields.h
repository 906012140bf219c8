// Lets a struct list its members once, each with its key in the trace's JSON. The writer, the reader and the schema all
// follow that list. A member can be renamed freely; its key is part of the format, and cannot.
#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <type_traits>

namespace hipsentry {

/// A key as it stands in a line: `,"name":`.
struct Key {
  std::string_view quoted;
  constexpr std::string_view name() const { return quoted.substr(2, quoted.size() - 4); }
};

template <class T>
concept HasFields = T::kHasFields;

/// An enumeration is written by name if `enum_names(E)` lists its names in order.
template <class E>
concept NamedEnum = std::is_enum_v<E> && requires(E value) {
  enum_names(value);
};

template <NamedEnum E>
constexpr std::string_view name_of(E value) {
  return enum_names(value)[static_cast<size_t>(value)];
}

template <NamedEnum E>
constexpr std::optional<E> enum_named(std::string_view name) {
  constexpr auto kNames = enum_names(E{});
  for (size_t index = 0; index < kNames.size(); ++index) {
    if (kNames[index] == name) return static_cast<E>(index);
  }
  return std::nullopt;
}

template <class... Texts>
constexpr auto names(Texts... texts) {
  return std::array<std::string_view, sizeof...(texts)>{texts...};
}

}  // namespace hipsentry

// The preprocessor has no loop. HIPSENTRY_VISIT leaves a call of itself behind, which each further scan expands.
#define HIPSENTRY_PARENTHESES ()
#define HIPSENTRY_RESCAN(...) HIPSENTRY_RESCAN16(HIPSENTRY_RESCAN16(__VA_ARGS__))
#define HIPSENTRY_RESCAN16(...) HIPSENTRY_RESCAN4(HIPSENTRY_RESCAN4(HIPSENTRY_RESCAN4(HIPSENTRY_RESCAN4(__VA_ARGS__))))
#define HIPSENTRY_RESCAN4(...) HIPSENTRY_RESCAN1(HIPSENTRY_RESCAN1(HIPSENTRY_RESCAN1(HIPSENTRY_RESCAN1(__VA_ARGS__))))
#define HIPSENTRY_RESCAN1(...) __VA_ARGS__
#define HIPSENTRY_VISIT_ONE(key, member) visit(::hipsentry::Key{",\"" key "\":"}, self.member);
#define HIPSENTRY_VISIT(field, ...) \
  HIPSENTRY_VISIT_ONE field __VA_OPT__(HIPSENTRY_VISIT_AGAIN HIPSENTRY_PARENTHESES(__VA_ARGS__))
#define HIPSENTRY_VISIT_AGAIN() HIPSENTRY_VISIT

/// Each argument is `("key", member)`. Defines `fields(self, visit)`, which calls `visit(key, member)` for each.
#define HIPSENTRY_FIELDS(...)                                                        \
  static constexpr bool kHasFields = true;                                           \
  template <class Self, class Visitor>                                               \
  static void fields([[maybe_unused]] Self& self, [[maybe_unused]] Visitor& visit) { \
    __VA_OPT__(HIPSENTRY_RESCAN(HIPSENTRY_VISIT(__VA_ARGS__)))                       \
  }

/// For a struct that is a whole line of the trace, whose "event" key has the value `tag`.
#define HIPSENTRY_LINE(tag, ...)                  \
  static constexpr std::string_view kTag = (tag); \
  HIPSENTRY_FIELDS(__VA_ARGS__)
