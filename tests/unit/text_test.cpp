// What people type, and what they read.
#include "tracer/text.h"

#include "tests/support/catch.h"
#include "tracer/format/decoder.h"
#include "tracer/format/encoder.h"
#include "tracer/format/quick_decoder.h"
#include "tracer/options.h"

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
