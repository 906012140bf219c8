// What people type, and what they read.
#include "tracer/text.h"

#include <fmt/format.h>

#include "tests/support/catch.h"
#include "tracer/format/decoder.h"
#include "tracer/format/encoder.h"
#include "tracer/format/quick_decoder.h"
#include "tracer/options.h"
#include "tracer/report/finding_text.h"
#include "tracer/report/places.h"

namespace hipsentry::test {
namespace {

TEST_CASE("sizes and durations") {
  CHECK(parse_size("4096") == 4096);
  CHECK(parse_size("1.5G") == 3U << 29);
  CHECK(parse_size("512 MiB") == 512U << 20);
  CHECK(parse_duration("250ms") == std::chrono::milliseconds(250));
  CHECK(parse_duration("2") == std::chrono::seconds(2));
  for (const char* text : {"", "-1", "1,5G", "nan", "inf", "12 apples", "99999999999T"})
    CHECK_THROWS_AS(parse_size(text), BadInput);
  CHECK(size_text(0x8f000) == "572 KiB");
  CHECK(size_text(100 << 20) == "100 MiB");
  CHECK(duration_text(41'000) == "41 µs");
}

TEST_CASE("text from a program cannot steer a terminal") {
  CHECK(printable("naïve\x1b[2J\n\xff\xc2\x9b") == "naïve\\x1b[2J\\x0a\\xff\\xc2\\x9b");
}

TEST_CASE("a name that only looks like plumbing or a mapping is the user's own") {
  CHECK(Place{.source = {"_start"}, .module = "/bin/train"}.is_plumbing());
  CHECK_FALSE(Place{.source = {"_start_epoch"}, .module = "/bin/train"}.is_plumbing());
  CHECK_FALSE(Place{.source = {"_start", "train.py", 3}, .python = true}.is_plumbing());

  Dictionary dictionary;
  const StackId stack =
      dictionary.stacks.add({.frames = {dictionary.frames.add({.python = true, .sources = {{"f", "a.py", 1}}})}});
  const auto text_for = [&](const std::string& message) {
    return finding_text({.kind = Kind::kUseAfterFree, .message = message, .free = stack}, dictionary, "pid 1");
  };
  CHECK_THAT(text_for("argument 1 of mapping_kernel is 0x1000, the start of a 2 MiB block"), contains("freed here"));
  CHECK_THAT(text_for("argument 1 of kernel is 0x1000, the start of a 2 MiB mapping"), contains("unmapped here"));
}

TEST_CASE("numbers of every length are written as printf writes them") {
  std::vector<uint64_t> values = {UINT64_MAX, 0xfedcba9876543210};
  for (uint64_t value = 0; value < 20'000; ++value)
    values.push_back(value * (value < 10'500 ? 1 : 0x9e3779b97f4a7c15) >> (value < 10'500 ? 0 : value % 64));
  for (uint64_t power = 10, digits = 2; digits <= 20; power *= 10, ++digits)
    values.insert(values.end(), {power - 1, power, power + 1});
  std::vector<uint64_t> wrong;
  for (const uint64_t value : values) {
    std::array<char, kDigitRoom> text{};
    if (std::string(text.data(), put_decimal(text.data(), value)) != fmt::format("{}", value) ||
        std::string(text.data(), put_long_decimal(text.data(), value)) != fmt::format("{}", value) ||
        std::string(text.data(), put_hexadecimal(text.data(), value)) != fmt::format("{:x}", value))
      wrong.push_back(value);
  }
  CHECK(wrong == std::vector<uint64_t>{});
}

TEST_CASE("a steady number is right across each change of its leading digits") {
  std::vector<uint64_t> wrong;
  const auto try_out = [&](auto decimal) {
    const auto put = [&](uint64_t value) {
      std::array<char, kDigitRoom> text{};
      if (std::string(text.data(), decimal.put(text.data(), value)) != fmt::format("{}", value)) wrong.push_back(value);
    };
    for (uint64_t power = 1, digits = 1; digits <= 20; power *= 10, ++digits) {
      for (const uint64_t middle : {power, power * 2, power + 10'000, power + 100'000'000}) {
        for (const uint64_t value : {middle - 1, middle - 1, middle, middle, middle + 1, middle - 1}) put(value);
      }
    }
    for (const uint64_t value : {UINT64_MAX, UINT64_MAX, uint64_t{0}}) put(value);
  };
  try_out(SteadyDecimal<0>());
  try_out(SteadyDecimal<4>());
  try_out(SteadyDecimal<8>());
  CHECK(wrong == std::vector<uint64_t>{});
}

TEST_CASE("a line may outgrow the encoder at any member") {
  for (size_t length = 3900; length < 4200; length += 7) {
    Encoder encoder;
    encoder.line(Notice{std::string(length, 'x')});
    const size_t start = encoder.text().size();
    const Name name(std::string(length % 60 + 1, length % 2 == 0 ? 'n' : '"'));
    encoder.line(Record{{1, -5, name}, {}, Launch{.args = std::vector<Argument>(length / 10, {7, {UINT64_MAX}})}});
    const std::string padded = std::string(encoder.text().substr(start)) + std::string(64, ' ');
    Decoder decoder;
    const Record& record = std::get<Record>(decoder.decode({padded.data(), padded.size() - 64}));
    CHECK(record.site.api == name);
    CHECK(record.site.time == -5);
    CHECK(std::get<Launch>(record.event).args.size() == length / 10);
  }
}

TEST_CASE("any name makes a line that reads back") {
  Encoder encoder;
  encoder.line(Kernel{KernelId{1}, "a\"b\\c\n\xff é"});
  const std::string padded = std::string(encoder.text()) + std::string(64, ' ');
  Decoder decoder;
  CHECK(std::get<Kernel>(decoder.decode({padded.data(), encoder.text().size()})).name == "a\"b\\c\n\xef\xbf\xbd é");
}

TEST_CASE("the quick decoder reads what the encoder writes, and declines the rest") {
  const Launch launch{
      KernelId{3}, Handle{0xab}, {1, 20, 300}, {4, 5, 6}, {{0, {0x7f00}}, {2, {0x7f08}, Passing::kWord}}, true};
  Encoder encoder;
  encoder.line(Record{{7, 1234, Name("hipLaunchKernel"), StackId{9}}, {11, 1, 0}, launch});
  const std::string line(encoder.text().substr(0, encoder.text().size() - 1));
  Record record;
  REQUIRE(quick_decode(line, record));
  encoder.clear();
  encoder.line(record);
  CHECK(encoder.text() == line + "\n");
  for (size_t length = 0; length < line.size(); ++length) CHECK_FALSE(quick_decode(line.substr(0, length), record));
}

TEST_CASE("a line's members may come in any order, with others between") {
  const std::string text = R"({"size":7,"extra":[1],"seq":3,"address":"0xAB","event":"alloc"})";
  const std::string padded = text + std::string(64, ' ');
  Decoder decoder;
  const Record& record = std::get<Record>(decoder.decode({padded.data(), text.size()}));
  CHECK(record.site.seq == 3);
  CHECK(std::get<Alloc>(record.event).size == 7);
  CHECK(std::get<Alloc>(record.event).address.value == 0xab);
}

}  // namespace
}  // namespace hipsentry::test
