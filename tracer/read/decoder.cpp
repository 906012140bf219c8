#include "tracer/read/decoder.h"

#include <fmt/format.h>
#include <simdjson.h>

#include <charconv>
#include <utility>

#include "tracer/base/bad_input.h"
#include "tracer/base/text.h"
#include "tracer/read/frequent_lines.h"
#include "tracer/read/line_reader.h"

namespace hipsentry {
namespace {

static_assert(LineReader::kPadding >= simdjson::SIMDJSON_PADDING);

using simdjson::dom::element;

[[noreturn]] void reject(std::string_view key, std::string_view expected) {
  throw BadInput(fmt::format("\"{}\" is not {}", key, expected));
}

template <class T>
T as(element json, std::string_view key, std::string_view expected) {
  T value;
  if (json.get(value) != simdjson::SUCCESS) reject(key, expected);
  return value;
}

template <class T>
T integer(element json, std::string_view key) {
  const auto wide =
      as<std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>(json, key, "a whole number in range");
  // Times and counts get subtracted from one another, so they keep well clear of overflow.
  constexpr int64_t kLargestSigned = int64_t{1} << 61;
  if (!std::in_range<T>(wide) ||
      (std::is_signed_v<T> && (std::cmp_greater(wide, kLargestSigned) || std::cmp_less(wide, -kLargestSigned)))) {
    reject(key, "a whole number in range");
  }
  return static_cast<T>(wide);
}

uint64_t hex_number(element json, std::string_view key) {
  const auto text = as<std::string_view>(json, key, "a hex string");
  uint64_t value = 0;
  const char* end = text.data() + text.size();
  if (!text.starts_with("0x")) reject(key, "a hex string");
  const auto [rest, error] = std::from_chars(text.data() + 2, end, value, 16);
  if (error != std::errc{} || rest != end) reject(key, "a hex string");
  return value;
}

template <class T>
void read(element json, std::string_view key, T& value);

/// Reads an object's members into a struct. They are usually in the struct's order, which is tried first.
class Members {
 public:
  explicit Members(simdjson::dom::object object) : object_(object), next_(object.begin()), in_order_(true) {}

  template <class T>
  void operator()(Key key, T& value) {
    if (in_order_) {
      if (next_ == object_.end() || !next_.key_equals(key.name())) return;
      read(next_.value(), key.name(), value);
      ++next_;
    } else if (element json; object_.at_key(key.name()).get(json) == simdjson::SUCCESS) {
      read(json, key.name(), value);
    }
  }

  /// `visit` offers each member. If that leaves keys over, they were out of order and it is called again.
  template <class Visit>
  void read_all(Visit visit) {
    visit();
    if (next_ == object_.end()) return;
    in_order_ = false;
    visit();
  }

  void skip(std::string_view key) {
    if (next_ != object_.end() && next_.key_equals(key)) ++next_;
  }

 private:
  simdjson::dom::object object_;
  simdjson::dom::object::iterator next_;
  bool in_order_;
};

template <class T>
void read(element json, std::string_view key, T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    value = as<bool>(json, key, "true or false");
  } else if constexpr (std::is_integral_v<T>) {
    value = integer<T>(json, key);
  } else if constexpr (kIsAnyOf<T, Address, Handle>) {
    value = T{hex_number(json, key)};
  } else if constexpr (NamedEnum<T>) {
    const std::optional<T> named = enum_named<T>(as<std::string_view>(json, key, "a string"));
    if (!named) reject(key, "a value that this version knows");
    value = *named;
  } else if constexpr (std::is_enum_v<T>) {
    value = T{integer<uint32_t>(json, key)};
  } else if constexpr (kIsAnyOf<T, Name, std::string>) {
    value = T(as<std::string_view>(json, key, "a string"));
  } else if constexpr (HasFields<T>) {
    Members members(as<simdjson::dom::object>(json, key, "an object"));
    members.read_all([&] { T::fields(value, members); });
  } else if constexpr (requires { value.has_value(); }) {
    read(json, key, value.emplace());
  } else {
    const auto array = as<simdjson::dom::array>(json, key, "an array");
    if constexpr (requires { value.resize(0); }) value.resize(array.size());
    if (value.size() != array.size()) reject(key, "an array of the right length");
    auto out = value.begin();
    for (const element item : array) read(item, key, *out++);
  }
}

using ReadLine = void (*)(Members& members, Line& line);

template <class E>
void read_event(Members& members, Line& line) {
  Record& record = line.emplace<Record>();
  E& event = record.event.emplace<E>();
  members.read_all([&] {
    Site::fields(record.site, members);
    Caller::fields(record.caller, members);
    E::fields(event, members);
  });
  if (record.site.seq == 0) reject("seq", "a positive number");
}

template <class T>
void read_entry(Members& members, Line& line) {
  T& entry = line.emplace<T>();
  members.read_all([&] { T::fields(entry, members); });
}

template <class T>
void read_state(Members& members, Line& line) {
  T& state = line.emplace<State>().emplace<T>();
  members.read_all([&] { T::fields(state, members); });
}

using Readers = std::unordered_map<std::string_view, ReadLine>;

template <class... Events, class... States>
Readers make_readers(const std::variant<Events...>* /*events*/, const std::variant<States...>* /*states*/) {
  return {{Events::kTag, read_event<Events>}..., {States::kTag, read_state<States>}...,
          {Header::kTag, read_entry<Header>},    {Module::kTag, read_entry<Module>},
          {Frame::kTag, read_entry<Frame>},      {Stack::kTag, read_entry<Stack>},
          {Kernel::kTag, read_entry<Kernel>},    {Finding::kTag, read_entry<Finding>}};
}

}  // namespace

struct Decoder::Parser {
  simdjson::dom::parser json;
};

Decoder::Decoder() : parser_(std::make_unique<Parser>()) {
  if (parser_->json.allocate(kPageSize, kDeepestNesting) != simdjson::SUCCESS) throw std::bad_alloc();
}

Decoder::~Decoder() = default;

Line& Decoder::decode(std::string_view text) {
  if (!std::holds_alternative<Record>(line_)) line_.emplace<Record>();
  if (read_frequent_line(text, std::get<Record>(line_))) return line_;
  simdjson::dom::object object;
  const simdjson::error_code error = parser_->json.parse(text.data(), text.size(), false).get(object);
  if (error == simdjson::DEPTH_ERROR)
    throw BadInput(fmt::format("the line is nested deeper than the limit of {}", kDeepestNesting));
  if (error != simdjson::SUCCESS) throw BadInput("the line is not a JSON object");
  std::string_view tag;
  if (object.at_key("event").get(tag) != simdjson::SUCCESS) throw BadInput("the line has no \"event\"");
  static const Readers readers = make_readers(static_cast<Event*>(nullptr), static_cast<State*>(nullptr));
  const auto reader = readers.find(tag);
  if (reader == readers.end())
    throw BadInput(fmt::format("\"{}\" is no known event", abbreviate(std::string(tag), 40)));
  Members members(object);
  members.skip("event");
  reader->second(members, line_);
  return line_;
}

}  // namespace hipsentry
