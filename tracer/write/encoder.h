// Turns events, definitions and state into lines of JSON. Empty, absent and false members are left out.
#pragma once

#include <utility>

#include "tracer/events/events.h"
#include "tracer/write/digits.h"

namespace hipsentry {

class Encoder {
 public:
  Encoder() = default;
  Encoder(const Encoder&) = delete;
  Encoder& operator=(const Encoder&) = delete;

  template <HasFields T>
  void line(const T& value) {
    LineWriter writer(*this, T::kTag);
    T::fields(value, writer);
    writer.end_line();
  }

  template <HasFields E>
  void line(const Site& site, const Caller& caller, const E& event) {
    LineWriter writer(*this, E::kTag);
    writer.put_origin(site, caller);
    E::fields(event, writer);
    writer.end_line();
  }

  void line(const Site& site, const Caller& caller, const Event& event);
  void line(const Record& record) { line(record.site, record.caller, record.event); }

  std::string_view text() const { return {buffer_.data(), size_}; }

  void overwrite_end(std::string_view text) { std::memcpy(&buffer_[size_ - text.size()], text.data(), text.size()); }

  void clear() { size_ = 0; }

 private:
  /// Appends one line to the encoder's text. A struct's `fields` calls it with each member.
  class LineWriter {
   public:
    LineWriter(Encoder& encoder, char* at) : encoder_(encoder), at_(at) {}
    LineWriter(Encoder& encoder, std::string_view tag) : LineWriter(encoder, &encoder.buffer_[encoder.size_]) {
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
    void operator()(Key key, SlowlyChangingNumber<kChanging>& number, uint64_t value) {
      raw(key.quoted);
      at_ = number.put(at_, value);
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
      if constexpr (kIsAnyOf<T, Name, StackId, KernelId, ModuleId, bool>) {
        return value == T{};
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
      if (offset() + kSlack > encoder_.buffer_.size()) at_ = encoder_.grow(offset(), 0);
    }

    void raw(std::string_view text) {
      std::memcpy(at_, text.data(), text.size());
      at_ += text.size();
    }

    /// For text that needs no escapes, and is far shorter than kSlack.
    void put_plain(std::string_view text) {
      raw("\"");
      raw(text);
      raw("\"");
    }

    template <class T>
    void put(const T& value) {
      if constexpr (std::is_same_v<T, bool>) {
        value ? raw("true") : raw("false");
      } else if constexpr (std::is_signed_v<T>) {
        if (value < 0) raw("-");
        put(value < 0 ? 0 - static_cast<uint64_t>(value) : static_cast<uint64_t>(value));
      } else if constexpr (std::is_same_v<T, Address>) {
        put(Handle{value.value});
      } else if constexpr (std::is_same_v<T, Handle>) {
        raw("\"0x");
        at_ = put_hexadecimal(at_, static_cast<uint64_t>(value));
        raw("\"");
      } else if constexpr (NamedEnum<T>) {
        put_plain(name_of(value));
      } else if constexpr (std::is_unsigned_v<T> || std::is_enum_v<T>) {
        at_ = put_decimal(at_, static_cast<uint64_t>(value));
      } else if constexpr (std::is_same_v<T, Name>) {
        if (value.is_plain()) return put_plain(value.text());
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
        for (const auto& element : value) {
          *at_++ = std::exchange(before, ',');
          put(element);
          make_room();
        }
        if (value.empty()) raw("[");
        raw("]");
      }
    }

    Encoder& encoder_;
    char* at_;
    bool opening_ = false;  ///< The next member is an object's first, so its comma becomes the brace.
  };

  /// The members that every event has.
  HIPSENTRY_FREQUENT char* put_origin(char* at, const Site& site, const Caller& caller);
  HIPSENTRY_RARE char* put_text(size_t offset, std::string_view text);

  /// Makes room for `bytes` at the offset, and the slack after them. Returns where the offset now is.
  HIPSENTRY_RARE char* grow(size_t offset, size_t bytes);

  /// Room for all the members of any line, up to its next array or long text.
  static constexpr size_t kSlack = 4096;

  std::vector<char> buffer_ = std::vector<char>(2 * kSlack);
  size_t size_ = 0;
  SlowlyChangingNumber<4> seq_;
  SlowlyChangingNumber<8> time_;
  SlowlyChangingNumber<0> tid_;
};

}  // namespace hipsentry
