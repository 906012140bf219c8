// Turns a line of a trace back into what was written.
#pragma once

#include <memory>

#include "tracer/checks/finding.h"
#include "tracer/events/dictionary.h"
#include "tracer/events/header.h"
#include "tracer/model/model.h"

namespace hipsentry {

using Line = std::variant<Record, Header, Module, Frame, Stack, Kernel, Finding, State>;

class Decoder {
 public:
  static constexpr size_t kDeepestNesting = 16;

  Decoder();
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder();

  /// LineReader::kPadding bytes after the text must be readable. Throws BadInput. The result is valid until the
  /// next call. A missing member has its default value, and an unknown member is ignored.
  Line& decode(std::string_view text);

 private:
  struct Parser;
  std::unique_ptr<Parser> parser_;
  Line line_;
};

}  // namespace hipsentry
