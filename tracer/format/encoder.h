// Turns events, definitions and state into lines of JSON. Empty, absent and false members are left out.
#pragma once

#include <cstring>

#include "tracer/events.h"

namespace hipsentry {

class Encoder {
 public:
  template <HasFields T>
  void line(const T& value) {
    raw("{\"event\":\"");
    raw(T::kTag);
    raw("\"");
    T::fields(value, *this);
    raw("}\n");
  }

  void line(const Record& record);

  std::string_view text() const { return {buffer_.data(), size_}; }

  void overwrite_end(std::string_view text) { std::memcpy(&buffer_[size_ - text.size()], text.data(), text.size()); }

  void clear() {
    size_ = 0;
    stacks.clear();
    kernels.clear();
  }

  template <class T>
  [[gnu::always_inline]] void operator()(Key key, const T& value) {
    if (is_blank(value)) return;
    raw(key.quoted);
    put(value);
  }

  /// The ids that the text names, which need defining before it.
  std::vector<StackId> stacks;
  std::vector<KernelId> kernels;

 private:
  template <class T>
  static bool is_blank(const T& value) {
    if constexpr (kIsAnyOf<T, bool, Name, StackId, KernelId, ModuleId>) {
      return value == T{};
    } else if constexpr (requires { value.has_value(); }) {
      return !value.has_value();
    } else if constexpr (requires { value.empty(); }) {
      return value.empty();
    } else {
      return false;
    }
  }

  /// Returns room for `bytes` more at the end of the text.
  [[gnu::always_inline]] char* room(size_t bytes) {
    if (size_ + bytes > buffer_.size()) grow(bytes);
    return buffer_.data() + size_;
  }

  [[gnu::cold]] void grow(size_t bytes) { buffer_.resize(2 * (size_ + bytes)); }

  [[gnu::always_inline]] void raw(std::string_view text) {
    std::memcpy(room(text.size()), text.data(), text.size());
    size_ += text.size();
  }

  void put_number(uint64_t value);
  void put_number(int64_t value);
  void put_hex(uint64_t value);
  void put_text(std::string_view text);

  template <class T>
  void put(const T& value) {
    if constexpr (std::is_same_v<T, bool>) {
      raw(value ? "true" : "false");
    } else if constexpr (std::is_integral_v<T>) {
      put_number(static_cast<std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>(value));
    } else if constexpr (std::is_same_v<T, Address>) {
      put_hex(value.value);
    } else if constexpr (std::is_same_v<T, Handle>) {
      put_hex(static_cast<uint64_t>(value));
    } else if constexpr (NamedEnum<T>) {
      put_text(name_of(value));
    } else if constexpr (std::is_enum_v<T>) {
      if constexpr (std::is_same_v<T, StackId>) stacks.push_back(value);
      if constexpr (std::is_same_v<T, KernelId>) kernels.push_back(value);
      put_number(static_cast<uint64_t>(value));
    } else if constexpr (std::is_same_v<T, Name>) {
      put_text(value.text());
    } else if constexpr (std::is_same_v<T, std::string>) {
      put_text(value);
    } else if constexpr (HasFields<T>) {
      put_enclosed('{', "}", [&] { T::fields(value, *this); });
    } else if constexpr (requires { value.has_value(); }) {
      put(*value);
    } else {
      put_enclosed('[', "]", [&] {
        for (const auto& element : value) {
          raw(",");
          put(element);
        }
      });
    }
  }

  /// Every member starts with a comma. The first one's becomes the opening bracket.
  template <class Members>
  void put_enclosed(char open, std::string_view close, Members members) {
    const size_t start = size_;
    members();
    if (size_ == start) raw(",");
    buffer_[start] = open;
    raw(close);
  }

  std::vector<char> buffer_;
  size_t size_ = 0;
};

}  // namespace hipsentry
