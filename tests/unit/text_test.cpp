// What people type, and what they read.
#include "tracer/base/text.h"

#include <fmt/format.h>

#include <random>

#include "tests/support/catch.h"
#include "tracer/base/bad_input.h"
#include "tracer/read/decoder.h"
#include "tracer/read/frequent_lines.h"
#include "tracer/report/finding_text.h"
#include "tracer/report/places.h"
#include "tracer/system/options.h"
#include "tracer/write/encoder.h"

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
  const auto text_for = [&](MemoryKind memory) {
    const std::string message = "argument 1 of clear_2MiB mapping<1> is 0x1000";
    return finding_text({.kind = Kind::kUseAfterFree, .message = message, .memory = memory, .free = stack}, dictionary,
                        "pid 1");
  };
  CHECK_THAT(text_for(MemoryKind::kDevice), contains("freed here"));
  CHECK_THAT(text_for(MemoryKind::kMapping), contains("unmapped here"));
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

TEST_CASE("a slowly changing number is right across each change of its leading digits") {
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
  try_out(SlowlyChangingNumber<0>());
  try_out(SlowlyChangingNumber<4>());
  try_out(SlowlyChangingNumber<8>());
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

TEST_CASE("an event's line has the format's keys, in the format's order") {
  const Launch launch{
      KernelId{3}, Handle{0xab}, {1, 20, 300}, {4, 5, 6}, {{0, {UINT64_MAX}}, {2, {0x7f08}, Passing::kWord}}, true};
  Encoder encoder;
  encoder.line(Record{{UINT64_MAX, INT64_MIN, Name("hipLaunchKernel"), StackId{9}}, {11, 1, 0}, launch});
  encoder.line(Record{{8, 0}, {11}, HolderChange{{0x1000}, HeldBy::kQuarantine}});
  CHECK(encoder.text() ==
        R"({"event":"launch","seq":18446744073709551615,"time":-9223372036854775808,"api":"hipLaunchKernel","stack":9,)"
        R"("tid":11,"device":1,"kernel":3,"stream":"0xab","grid":[1,20,300],"block":[4,5,6],"args":[)"
        R"({"index":0,"address":"0xffffffffffffffff"},{"index":2,"address":"0x7f08","in":"word"}],"opaque":true})"
        "\n"
        R"({"event":"keep","seq":8,"time":0,"tid":11,"address":"0x1000","keeper":"quarantine"})"
        "\n");
}

std::string line_of(const Record& record) {
  Encoder encoder;
  encoder.line(record);
  return std::string(encoder.text().substr(0, encoder.text().size() - 1));
}

/// What simdjson makes of the line. The blank in front keeps the decoder from matching its layout.
std::string as_general_decoder_reads(const std::string& line) {
  const std::string padded = " " + line + std::string(64, ' ');
  try {
    return line_of(std::get<Record>(Decoder().decode({padded.data(), line.size() + 1})));
  } catch (const BadInput& problem) {
    return problem.what();
  }
}

TEST_CASE("a frequent event's line, however damaged, reads as it does through simdjson") {
  const Site site{12, 3400, Name("hipLaunchKernel"), StackId{9}};
  const std::vector<Argument> arguments = {{0, {0x7f1000}, std::nullopt, Effect::kWrite},
                                           {2, {0x7f08}, Passing::kWord, std::nullopt, Member{8, 24, true}}};
  const std::vector<Event> events = {Launch{KernelId{3}, Handle{0xab}, {1, 20, 300}, {4, 5, 6}, arguments, true},
                                     TensorAlloc{{0x7f2000}, 4096}, TensorFree{{0x7f2000}},
                                     Fill{.dst = {{0x7f3000}, 64}}};
  const std::string_view letters = "0019af-+e.x\"\\,:{}[] \t\xff";
  std::mt19937 random(1);
  size_t still_matched = 0;
  for (const Event& event : events) {
    const std::string line = line_of({site, {11, 1, 2}, event});
    Record record;
    REQUIRE(read_frequent_line(line, record));
    CHECK(line_of(record) == line);
    for (int round = 0; round < 3000; ++round) {
      std::string damaged = line;
      const size_t repeats = round % 10 == 0 ? 12 : random() % 2;
      damaged.replace(random() % line.size(), random() % 3, repeats, letters[random() % letters.size()]);
      if (!read_frequent_line(damaged, record)) continue;
      INFO(damaged);
      REQUIRE(line_of(record) == as_general_decoder_reads(damaged));
      still_matched += damaged != line ? 1 : 0;
    }
  }
  CHECK(still_matched > 500);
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
