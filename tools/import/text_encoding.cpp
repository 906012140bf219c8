#include "tools/import/text_encoding.h"

#include <unicode/ucnv.h>
#include <unicode/ucsdet.h>

#include <array>
#include <memory>
#include <span>
#include <vector>

namespace hipsentry {
namespace {

/// "UTF-16LE" or "UTF-16BE" if ICU finds one of them likely, and otherwise null.
const char* utf16_name_of(std::string_view start) {
  constexpr int32_t kLikely = 40;  // ICU gives any bytes 10, and 10 more for each ASCII letter in UTF-16.
  UErrorCode status = U_ZERO_ERROR;
  const icu::LocalUCharsetDetectorPointer detector(ucsdet_open(&status));
  ucsdet_setText(detector.getAlias(), start.data(), static_cast<int32_t>(std::min<size_t>(start.size(), 64)), &status);
  int32_t count = 0;
  const UCharsetMatch** matches = ucsdet_detectAll(detector.getAlias(), &count, &status);
  for (const UCharsetMatch* match : std::span(matches, static_cast<size_t>(count))) {
    const char* name = ucsdet_getName(match, &status);
    if (std::string_view(name).starts_with("UTF-16") && ucsdet_getConfidence(match, &status) >= kLikely) return name;
  }
  return nullptr;
}

class Utf8Source {
 public:
  explicit Utf8Source(ByteSource bytes) : bytes_(std::move(bytes)) {
    refill();
    if (const char* name = utf16_name_of(input_)) {
      UErrorCode status = U_ZERO_ERROR;
      from_.adoptInstead(ucnv_open(name, &status));
      to_.adoptInstead(ucnv_open("UTF-8", &status));
    }
  }

  size_t read(char* buffer, size_t size) {
    for (;;) {
      if (input_.empty()) refill();
      const bool at_end = input_.empty();
      const size_t length = from_.isNull() ? copy(buffer, size) : convert(buffer, size);
      if (length > 0 || at_end) return length;
    }
  }

 private:
  void refill() { input_ = {raw_.data(), bytes_(raw_.data(), raw_.size())}; }

  size_t copy(char* buffer, size_t size) {
    const size_t length = input_.copy(buffer, size);
    input_.remove_prefix(length);
    return length;
  }

  size_t convert(char* buffer, size_t size) {
    char* out = buffer;
    const char* in = input_.data();
    UErrorCode status = U_ZERO_ERROR;  // Only "the buffer is full" can come, since bad characters are replaced.
    ucnv_convertEx(to_.getAlias(), from_.getAlias(), &out, buffer + size, &in, in + input_.size(), pivot_.data(),
                   &pivot_begin_, &pivot_end_, pivot_.data() + pivot_.size(), false, false, &status);
    input_.remove_prefix(static_cast<size_t>(in - input_.data()));
    return static_cast<size_t>(out - buffer);
  }

  ByteSource bytes_;
  std::vector<char> raw_ = std::vector<char>(64 << 10);
  std::string_view input_;
  icu::LocalUConverterPointer from_;
  icu::LocalUConverterPointer to_;
  /// ICU's place for characters on their way from one converter to the other.
  std::array<UChar, 1024> pivot_{};
  UChar* pivot_begin_ = pivot_.data();
  UChar* pivot_end_ = pivot_.data();
};

}  // namespace

ByteSource as_utf8(ByteSource bytes) {
  return [source = std::make_shared<Utf8Source>(std::move(bytes))](char* buffer, size_t size) {
    return source->read(buffer, size);
  };
}

}  // namespace hipsentry
