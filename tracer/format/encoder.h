// Turns events, definitions and state into lines of JSON. Empty, absent and false members are left out.
#pragma once

#include <algorithm>
#include <utility>

#include "tracer/events.h"
#include "tracer/format/digits.h"
#include "tracer/likely.h"

namespace hipsentry {

class Encoder {
 public:
  Encoder() = default;
  Encoder(const Encoder&) = delete;
  Encoder& operator=(const Encoder&) = delete;

  template <HasFields T>
  [[gnu::flatten]] void line(const T& value) {
    Pen pen(*this, T::kTag);
    T::fields(value, pen);
    pen.end_line();
  }

  template <HasFields E>
  [[gnu::flatten]] void line(const Site& site, const Caller& caller, const E& event) {
    Pen pen(*this, E::kTag);
    pen.put_origin(site, caller);
    E::fields(event, pen);
    pen.end_line();
  }

  void line(const Site& site, const Caller& caller, const Event& event);
  void line(const Record& record) { line(record.site, record.caller, record.event); }

  std::string_view text() const { return {buffer_.data(), size_}; }

  void overwrite_end(std::string_view text) { std::memcpy(&buffer_[size_ - text.size()], text.data(), text.size()); }

  void clear() { size_ = 0; }

 private:
  /// Writes one line. It is an object of its own so that its position can stay in a register.
  class Pen {
   public:
    Pen(Encoder& encoder, char* at) : encoder_(encoder), at_(at) {}
    Pen(Encoder& encoder, std::string_view tag) : Pen(encoder, encoder.buffer_.data() + encoder.size_) {
      make_room();
      raw("{\"event\":\"");
      raw(tag);
      raw("\"");
    }

    template <class T>
    void operator()(Key key, const T& value) {
      if (is_blank(value)) return;
      raw(key.quoted);
      if (std::exchange(opening_, false)) *(at_ - key.quoted.size()) = '{';
      put(value);
    }

    template <unsigned kChanging>
    void operator()(Key key, SteadyDecimal<kChanging>& decimal, uint64_t value) {
      raw(key.quoted);
      at_ = decimal.put(at_, value);
    }

    void put_origin(const Site& site, const Caller& caller) { at_ = encoder_.put_origin(at_, site, caller); }
    char* at() const { return at_; }

    void end_line() {
      raw("}\n");
      encoder_.size_ = offset();
    }

   private:
    template <class T>
    static bool is_blank(const T& value) {
      if constexpr (kIsAnyOf<T, Name, StackId, KernelId, ModuleId>) {
        return !likely(value != T{});
      } else if constexpr (std::is_same_v<T, bool>) {
        return likely(!value);
      } else if constexpr (requires { value.has_value(); }) {
        return !value.has_value();
      } else if constexpr (requires { value.empty(); }) {
        return value.empty();
      } else {
        return false;
      }
    }

    size_t offset() const { return static_cast<size_t>(at_ - encoder_.buffer_.data()); }

    void make_room() {
      if (at_ >= encoder_.limit_) [[unlikely]]
        at_ = encoder_.grow(offset(), 0);
    }

    void raw(std::string_view text) {
      std::memcpy(at_, text.data(), text.size());
      at_ += text.size();
    }

    template <class T>
    void put(const T& value) {
      if constexpr (std::is_same_v<T, bool>) {
        value ? raw("true") : raw("false");
      } else if constexpr (std::is_same_v<T, uint64_t>) {
        at_ = put_long_decimal(at_, value);
      } else if constexpr (std::is_unsigned_v<T>) {
        at_ = put_decimal(at_, value);
      } else if constexpr (std::is_integral_v<T>) {
        if (value < 0) [[unlikely]]
          raw("-");
        at_ = put_decimal(at_, value < 0 ? 0 - static_cast<uint64_t>(value) : static_cast<uint64_t>(value));
      } else if constexpr (std::is_same_v<T, Address>) {
        put(Handle{value.value});
      } else if constexpr (std::is_same_v<T, Handle>) {
        raw("\"0x");
        at_ = put_hexadecimal(at_, static_cast<uint64_t>(value));
        raw("\"");
      } else if constexpr (NamedEnum<T>) {
        static constexpr auto kNames = padded_names<T>();
        const auto& name = kNames[static_cast<size_t>(value)];
        put_short<sizeof name>(name.data(), static_cast<size_t>(name.back()));
      } else if constexpr (std::is_enum_v<T>) {
        at_ = put_long_decimal(at_, static_cast<uint64_t>(value));
      } else if constexpr (std::is_same_v<T, Name>) {
        if (likely(value.is_plain()) && likely(value.text().size() <= Name::kReadable))
          return put_short<Name::kReadable>(value.text().data(), value.text().size());
        at_ = encoder_.put_text(offset(), value.text());
      } else if constexpr (std::is_same_v<T, std::string>) {
        at_ = encoder_.put_text(offset(), value);
      } else if constexpr (HasFields<T>) {
        opening_ = true;
        T::fields(value, *this);
        if (std::exchange(opening_, false)) raw("{");
        raw("}");
      } else if constexpr (requires { value.has_value(); }) {
        put(*value);
      } else {
        char before = '[';
#pragma GCC unroll 1
        for (const auto& element : value) {
          *at_++ = std::exchange(before, ',');
          put(element);
          if constexpr (!std::is_same_v<T, Dimensions>) make_room();
        }
        if (value.empty()) raw("[");
        raw("]");
      }
    }

    /// A copy of a fixed size needs no call.
    template <size_t kReadable>
    void put_short(const char* letters, size_t size) {
      raw("\"");
      std::memcpy(at_, letters, kReadable);
      at_ += size;
      raw("\"");
    }

    Encoder& encoder_;
    char* at_;
    bool opening_ = false;  ///< The next member is an object's first, so its comma becomes the brace.
  };

  /// Each has its length in its last byte.
  template <NamedEnum E>
  static constexpr auto padded_names() {
    constexpr auto kNames = enum_names(E{});
    constexpr size_t kLongest = std::ranges::max(kNames, {}, &std::string_view::size).size();
    std::array<std::array<char, round_up(kLongest + 1, 8)>, kNames.size()> padded{};
    for (size_t i = 0; i < kNames.size(); ++i) {
      std::copy(kNames[i].begin(), kNames[i].end(), padded[i].begin());
      padded[i].back() = static_cast<char>(kNames[i].size());
    }
    return padded;
  }

  /// The members that every event has.
  [[gnu::noinline]] char* put_origin(char* at, const Site& site, const Caller& caller);

  /// Makes room for `bytes` at the offset, and the slack after them. Returns where the offset now is.
  [[gnu::cold, gnu::noinline]] char* grow(size_t offset, size_t bytes);
  [[gnu::noinline]] char* put_text(size_t offset, std::string_view text);

  /// Below the limit there is room for all the members of any line, up to the next array or long text.
  static constexpr size_t kSlack = 4096;

  std::vector<char> buffer_ = std::vector<char>(2 * kSlack);
  char* limit_ = &buffer_[buffer_.size() - kSlack];
  size_t size_ = 0;
  SteadyDecimal<4> seq_;
  SteadyDecimal<8> time_;
  SteadyDecimal<0> tid_;
};

}  // namespace hipsentry
