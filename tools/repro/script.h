// Traced calls as HIP calls that can be made again: each address and handle is named by the step that makes it.
#pragma once

#include "tools/repro/calls.h"

namespace hipsentry {

struct Value {
  enum class Form : uint8_t {
    kNumber,        ///< `text` is its name in C++, if it has one.
    kResult,        ///< Where the call puts variable `number`, whose type is `text`.
    kVariable,      ///< Variable `number`, plus `offset`.
    kHostBuffer,    ///< `number` bytes of ordinary memory.
    kPinnedBuffer,  ///< The same, pinned, so that a copy with it does not wait.
    kProperties,    ///< Physical memory on device `number`.
    kAccess,        ///< The access flags `offset` for device `number`.
    kCallback,
  };

  Form form = Form::kNumber;
  uint64_t number = 0;
  uint64_t offset = 0;
  std::string_view text;
};

struct Step {
  /// A HIP function, or one of the four below.
  std::string_view function;
  std::vector<Value> arguments;
  Site site;
  KernelId kernel{};
  std::optional<Error> error;
};

/// These stand in for a kernel, the second for one that is known to write. They take the stream and the address.
constexpr std::string_view kTouch = "touch";
constexpr std::string_view kWrite = "write_to";
constexpr std::string_view kTensorAlloc = "hipsentry_pool_alloc";
constexpr std::string_view kTensorFree = "hipsentry_pool_free";

struct Script {
  std::vector<Step> steps;
  size_t variables = 0;
  size_t unresolved = 0;  ///< Calls left out because they name something that no step makes.
};

Script script_of(const std::vector<TracedCall>& calls);

}  // namespace hipsentry
