#include "tracer/format/quick_decoder.h"

#include <algorithm>
#include <cstring>

namespace hipsentry {
namespace {

/// After a mismatch it stands at the end, and reads nothing more.
class Cursor {
 public:
  explicit Cursor(std::string_view text) : at_(text.data()), end_(text.data() + text.size()) {}

  [[gnu::always_inline]] bool take(std::string_view expected) {
    if (static_cast<size_t>(end_ - at_) < expected.size() || std::memcmp(at_, expected.data(), expected.size()) != 0)
      return false;
    at_ += expected.size();
    return true;
  }

  template <class T>
  [[gnu::always_inline]] void operator()(Key key, T& value) {
    // An object's first member has its brace where the others have a comma.
    if (at_ == end_ || *at_ != separator_) return;
    ++at_;
    if (!take(key.quoted.substr(1))) return void(--at_);
    get(value);
    separator_ = ',';
  }

  bool ends() { return take("}") && at_ == end_ && !failed_; }

  /// A string with nothing in it that needs unescaping or validating. Its opening quote has been taken.
  std::string_view plain_text() {
    const char* start = at_;
    while (at_ != end_ && is_plain_letter(*at_)) ++at_;
    const std::string_view text(start, static_cast<size_t>(at_ - start));
    require(take("\""));
    return text;
  }

 private:
  void require(bool condition) {
    if (condition) return;
    failed_ = true;
    at_ = end_;
  }

  /// Up to 18 digits, so that nothing overflows. Anything larger, or negative, takes the long way.
  uint64_t decimal(uint64_t largest) {
    const char* start = at_;
    uint64_t number = 0;
    for (; at_ != end_ && *at_ >= '0' && *at_ <= '9'; ++at_) number = number * 10 + static_cast<uint64_t>(*at_ - '0');
    require(at_ > start && at_ - start <= 18 && number <= largest && (*start != '0' || at_ - start == 1));
    return number;
  }

  uint64_t hexadecimal() {
    static constexpr auto kDigits = [] {
      std::array<uint8_t, 256> digits{};
      digits.fill(16);
      for (uint8_t value = 0; value < 16; ++value) digits[static_cast<uint8_t>("0123456789abcdef"[value])] = value;
      return digits;
    }();
    require(take("\"0x"));
    const char* start = at_;
    uint64_t number = 0;
    for (; at_ != end_ && kDigits[static_cast<uint8_t>(*at_)] < 16; ++at_)
      number = number << 4 | kDigits[static_cast<uint8_t>(*at_)];
    require(at_ > start && at_ - start <= 16 && take("\""));
    return number;
  }

  std::string_view quoted_text() {
    require(take("\""));
    return plain_text();
  }

  template <class T>
  void get(T& value) {
    if constexpr (std::is_same_v<T, bool>) {
      require(value = take("true"));
    } else if constexpr (std::is_integral_v<T>) {
      value = static_cast<T>(decimal(std::numeric_limits<T>::max()));
    } else if constexpr (kIsAnyOf<T, Address, Handle>) {
      value = T{hexadecimal()};
    } else if constexpr (NamedEnum<T>) {
      static constexpr auto kNames = enum_names(T{});
      const auto found = std::find(kNames.begin(), kNames.end(), quoted_text());
      require(found != kNames.end());
      if (!failed_) value = static_cast<T>(found - kNames.begin());
    } else if constexpr (std::is_enum_v<T>) {
      value = static_cast<T>(decimal(UINT32_MAX));
    } else if constexpr (kIsAnyOf<T, Name, std::string>) {
      value = T(quoted_text());
    } else if constexpr (HasFields<T>) {
      separator_ = '{';
      T::fields(value, *this);
      require(separator_ == ',' && take("}"));
    } else if constexpr (requires { value.has_value(); }) {
      get(value.emplace());
    } else if constexpr (requires { value.reserve(0); }) {
      value.reserve(4);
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

  const char* at_;
  const char* end_;
  char separator_ = ',';
  bool failed_ = false;
};

template <class E>
bool read_quickly(Cursor& cursor, Record& record) {
  record.site = {};
  record.caller = {};
  Site::fields(record.site, cursor);
  Caller::fields(record.caller, cursor);
  E::fields(record.event.emplace<E>(), cursor);
  return cursor.ends() && record.site.seq != 0;
}

/// The events that make up nearly all of a trace.
template <class... Frequent>
bool read_any(std::string_view tag, Cursor& cursor, Record& record) {
  return (... || (tag == Frequent::kTag && read_quickly<Frequent>(cursor, record)));
}

}  // namespace

bool quick_decode(std::string_view text, Record& record) {
  Cursor cursor(text);
  return cursor.take(R"({"event":")") &&
         read_any<Launch, TensorAlloc, TensorFree, Return, Fill, Copy, Sync, EventRecord, StreamWait, Enter, Alloc,
                  Free, Keep, DriverAlloc, DriverFree>(cursor.plain_text(), cursor, record);
}

}  // namespace hipsentry
