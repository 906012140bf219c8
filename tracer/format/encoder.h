// Turns events, definitions and state into lines of JSON. Empty, absent and false members are left out.
#pragma once

#include "tracer/events.h"
#include "tracer/format/digits.h"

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

  void line(const Site& site, const Caller& caller, const Event& event);
  void line(const Record& record) { line(record.site, record.caller, record.event); }

  std::string_view text() const { return {buffer_.data(), size_}; }

  void overwrite_end(std::string_view text) { std::memcpy(&buffer_[size_ - text.size()], text.data(), text.size()); }

  void clear() {
    size_ = 0;
    stacks.clear();
    kernels.clear();
  }

  /// The ids that the text names, which need defining before it.
  std::vector<StackId> stacks;
  std::vector<KernelId> kernels;

 private:
  /// Writes one line. It is an object of its own so that its position can stay in a register.
  class Pen {
   public:
    Pen(Encoder& encoder, std::string_view tag) : encoder_(encoder), at_(encoder.buffer_.data() + encoder.size_) {
      make_room();
      raw("{\"event\":\"");
      raw(tag);
      raw("\"");
    }

    template <class T>
    void operator()(Key key, const T& value) {
      if (is_blank(value)) return;
      raw(key.quoted);
      put(value);
    }

    void end_line() {
      raw("}\n");
      encoder_.size_ = offset();
    }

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

    size_t offset() const { return static_cast<size_t>(at_ - encoder_.buffer_.data()); }

    void make_room() {
      if (at_ >= encoder_.limit_) at_ = encoder_.grow(offset(), 0);
    }

    void raw(std::string_view text) {
      std::memcpy(at_, text.data(), text.size());
      at_ += text.size();
    }

    template <class T>
    void put(const T& value) {
      if constexpr (std::is_same_v<T, bool>) {
        raw(value ? "true" : "false");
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
        const PaddedName& name = kNames[static_cast<size_t>(value)];
        put_short(name.letters.data(), name.size);
      } else if constexpr (std::is_enum_v<T>) {
        if constexpr (std::is_same_v<T, StackId>) note(encoder_.stacks, value);
        if constexpr (std::is_same_v<T, KernelId>) note(encoder_.kernels, value);
        at_ = put_decimal(at_, static_cast<uint64_t>(value));
      } else if constexpr (std::is_same_v<T, Name>) {
        if (value.is_plain() && value.text().size() <= Name::kReadable) [[likely]]
          return put_short(value.text().data(), value.text().size());
        at_ = encoder_.put_text(offset(), value.text());
      } else if constexpr (std::is_same_v<T, std::string>) {
        at_ = encoder_.put_text(offset(), value);
      } else if constexpr (HasFields<T>) {
        put_enclosed('{', "}", [&] { T::fields(value, *this); });
      } else if constexpr (requires { value.has_value(); }) {
        put(*value);
      } else {
        put_enclosed('[', "]", [&] {
          for (const auto& element : value) {
            make_room();
            raw(",");
            put(element);
          }
          make_room();
        });
      }
    }

    /// A copy of a fixed size needs no call.
    void put_short(const char* letters, size_t size) {
      raw("\"");
      std::memcpy(at_, letters, Name::kReadable);
      at_ += size;
      raw("\"");
    }

    /// Every member starts with a comma. The first one's becomes the opening bracket.
    template <class Members>
    void put_enclosed(char open, std::string_view close, Members members) {
      const size_t start = offset();
      members();
      if (offset() == start) ++at_;
      encoder_.buffer_[start] = open;
      raw(close);
    }

    Encoder& encoder_;
    char* at_;
  };

  struct PaddedName {
    std::array<char, Name::kReadable> letters{};
    size_t size = 0;
  };

  template <NamedEnum E>
  static constexpr auto padded_names() {
    constexpr auto kNames = enum_names(E{});
    std::array<PaddedName, kNames.size()> padded;
    for (size_t i = 0; i < kNames.size(); ++i) {
      for (const char letter : kNames[i]) padded[i].letters.at(padded[i].size++) = letter;
    }
    return padded;
  }

  template <class Id>
  static void note(std::vector<Id>& ids, Id id) {
    if (ids.size() == ids.capacity()) return add_slowly(ids, id);
    ids.push_back(id);
  }

  template <class Id>
  [[gnu::cold, gnu::noinline]] static void add_slowly(std::vector<Id>& ids, Id id) {
    ids.push_back(id);
  }

  template <class E>
  void event_line(const Site& site, const Caller& caller, const E& event);

  /// Makes room for `bytes` at the offset, and the slack after them. Returns where the offset now is.
  [[gnu::cold, gnu::noinline]] char* grow(size_t offset, size_t bytes);
  [[gnu::noinline]] char* put_text(size_t offset, std::string_view text);

  /// Below the limit there is room for all the members of any line, up to the next array or long text.
  static constexpr size_t kSlack = 4096;

  std::vector<char> buffer_ = std::vector<char>(2 * kSlack);
  char* limit_ = &buffer_[buffer_.size() - kSlack];
  size_t size_ = 0;
};

}  // namespace hipsentry
