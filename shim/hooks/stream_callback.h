// Wraps a stream callback, to learn when the work before it has finished.
#pragma once

#include <memory>

#include "shim/hooks/shim.h"

namespace hipsentry {

template <class... Leading>
struct WrappedCallback {
  using Function = void (*)(Leading..., void*);

  Function function;
  void* data;
  Name api;
  uint64_t call;

  static void run(Leading... leading, void* self) {
    const WrappedCallback callback = *std::unique_ptr<WrappedCallback>(static_cast<WrappedCallback*>(self));
    if_recording([&](Shim& shim) {
      Origin origin = Origin::of_shim();
      origin.api = callback.api;
      shim.recorder.record(origin, CallbackRun{callback.call});
    });
    // The runtime may run this inside one of its own calls, but the calls that it makes are the program's.
    struct AsProgram {
      Call* const outer = std::exchange(Call::in_progress, nullptr);
      ~AsProgram() { Call::in_progress = outer; }
    } const as_program;
    callback.function(leading..., callback.data);
  }

  /// `trailing` are the real function's arguments after the callback's data.
  template <class... Trailing>
  static int submit(Call& call, void* stream, Function function, void* data, Trailing... trailing) {
    const Handle handle = call.stream(stream);
    // A captured callback runs at every launch of its graph, and the program can read it back.
    if (function == nullptr || call.is_capturing(handle)) return call.submit(Callback{handle});
    auto wrapped = std::make_unique<WrappedCallback>(WrappedCallback{function, data, call.origin().api, 0});
    return call.submit(Callback{handle}, [&] {
      wrapped->call = call.seq();
      WrappedCallback* given = wrapped.release();
      const int status = call.forward_with(stream, &run, static_cast<void*>(given), trailing...);
      if (status != kSuccess) wrapped.reset(given);
      return status;
    });
  }
};

}  // namespace hipsentry
