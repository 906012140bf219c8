// The error that the user is shown as it is.
#pragma once

#include <stdexcept>

namespace hipsentry {

/// Input that the user can correct. The message names the cause.
struct BadInput : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace hipsentry
