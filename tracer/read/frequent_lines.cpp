#include "tracer/read/frequent_lines.h"

#include <utility>

namespace hipsentry {
namespace {

/// Follows a struct's `fields` through the text. After a mismatch it reads nothing more.
class LayoutMatcher {
 public:
  explicit LayoutMatcher(std::string_view text) : rest_(text) {}

  bool take(std::string_view expected) {
    if (rest_.size() < expected.size() || std::memcmp(rest_.data(), expected.data(), expected.size()) != 0)
      return false;
    rest_.remove_prefix(expected.size());
    return true;
  }

  /// A member may be absent. An object's first has the brace where the others have a comma.
  template <class T>
  void operator()(Key key, T& value) {
    const std::string_view before = rest_;
    if (!rest_.starts_with(separator_)) return;
    rest_.remove_prefix(1);
    if (!take(key.quoted.substr(1))) {
      rest_ = before;
      return;
    }
    get(value);
    separator_ = ',';
  }

  bool is_at_end() { return take("}") && rest_.empty(); }

 private:
  void require(bool condition) {
    if (!condition) rest_ = {};
  }

  /// Anything that the general decoder might refuse is left to it: a sign, a leading zero, a huge value. That spares
  /// this the tests for overflow that std::from_chars makes at each digit.
  template <class T>
  T number(unsigned base) {
    constexpr size_t kLongest = 16;
    static constexpr auto kValues = [] {
      std::array<uint8_t, 256> values{};
      values.fill(UINT8_MAX);
      for (uint8_t value = 0; value < 16; ++value) values[static_cast<uint8_t>("0123456789abcdef"[value])] = value;
      return values;
    }();
    uint64_t value = 0;
    size_t digits = 0;
    for (; digits < rest_.size() && kValues[static_cast<uint8_t>(rest_[digits])] < base; ++digits)
      value = value * base + kValues[static_cast<uint8_t>(rest_[digits])];
    const bool is_plain = digits == 1 || (digits > 1 && digits <= kLongest && rest_.front() != '0');
    rest_.remove_prefix(digits);
    require(is_plain && std::in_range<T>(value));
    return static_cast<T>(value);
  }

  /// With any escapes still in it.
  std::string_view quoted() {
    require(take("\""));
    const std::string_view text = rest_.substr(0, rest_.find('"'));
    rest_.remove_prefix(text.size());
    require(take("\""));
    return text;
  }

  /// A trace has few names, and looking one up takes longer than reading the rest of its line.
  Name name() {
    static thread_local std::array<Name, 8> latest;
    const std::string_view text = quoted();
    Name& name = latest[text.size() % latest.size()];
    if (name.text() == text) return name;
    require(std::all_of(text.begin(), text.end(), [](char letter) { return letter >= ' ' && letter != '\\'; }));
    return rest_.empty() ? Name() : name = Name(text);
  }

  template <class T>
  void get(T& value) {
    if constexpr (std::is_same_v<T, bool>) {
      require(value = take("true"));
    } else if constexpr (std::is_integral_v<T>) {
      value = number<T>(10);
    } else if constexpr (kIsAnyOf<T, Address, Handle>) {
      require(take("\"0x"));
      value = T{number<uint64_t>(16)};
      require(take("\""));
    } else if constexpr (NamedEnum<T>) {
      const std::optional<T> named = enum_named<T>(quoted());
      require(named.has_value());
      value = named.value_or(T{});
    } else if constexpr (std::is_enum_v<T>) {
      value = T{number<uint32_t>(10)};
    } else if constexpr (std::is_same_v<T, Name>) {
      value = name();
    } else if constexpr (HasFields<T>) {
      separator_ = '{';
      T::fields(value, *this);
      require(separator_ == ',' && take("}"));
    } else if constexpr (requires { value.has_value(); }) {
      get(value.emplace());
    } else if constexpr (requires { value.reserve(0); }) {
      constexpr size_t kUsuallyEnough = 8;
      value.reserve(kUsuallyEnough);
      for (bool more = take("["); more; more = take(",")) get(value.emplace_back());
      require(!value.empty() && take("]"));
    } else {
      for (auto& element : value) {
        require(take(&element == value.data() ? "[" : ","));
        get(element);
      }
      require(take("]"));
    }
  }

  std::string_view rest_;
  char separator_ = ',';
};

template <Frequent E>
HIPSENTRY_FREQUENT bool read_as(std::string_view after_event_key, Record& record) {
  LayoutMatcher matcher(after_event_key);
  if (!matcher.take(E::kTag) || !matcher.take("\"")) return false;
  record.site = {};
  record.caller = {};
  Site::fields(record.site, matcher);
  Caller::fields(record.caller, matcher);
  E::fields(record.event.emplace<E>(), matcher);
  return matcher.is_at_end() && record.site.seq != 0;
}

}  // namespace

bool read_frequent_line(std::string_view text, Record& record) {
  constexpr std::string_view kStart = R"({"event":")";
  if (!text.starts_with(kStart)) return false;
  text.remove_prefix(kStart.size());
  return read_as<TensorAlloc>(text, record) || read_as<TensorFree>(text, record) || read_as<Launch>(text, record) ||
         read_as<Fill>(text, record);
}

}  // namespace hipsentry
