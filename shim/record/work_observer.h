// Lets the policies put work of their own on a stream, around the program's.
#pragma once

#include "shim/record/event_log.h"

namespace hipsentry {

/// It is told of each fill, copy, kernel, graph launch and callback.
class WorkObserver {
 public:
  /// Before the work is recorded. `named` are its operands, or the words of its arguments that may be pointers.
  virtual void before_work(const EventLog& log, Handle stream, std::span<const Address> named) = 0;
  /// Once the call `seq` has succeeded, for the last of its work.
  virtual void after_work(const EventLog& log, Handle stream, uint64_t seq) = 0;
  /// With 1 before a call's first work, and with -1 at its end.
  virtual void count_submitting(int change) = 0;

 protected:
  ~WorkObserver() = default;
};

template <class E>
concept StreamWork = kIsAnyOf<E, Fill, Copy, Launch, GraphLaunch, Callback>;

template <StreamWork E>
std::vector<Address> addresses_in(const E& work) {
  std::vector<Address> named;
  if constexpr (std::is_same_v<E, Fill>) named = {work.dst.address};
  if constexpr (std::is_same_v<E, Copy>)
    named = {work.dst.value_or(Operand{}).address, work.src.value_or(Operand{}).address};
  if constexpr (std::is_same_v<E, Launch>) {
    for (const Argument& argument : work.args) named.push_back(argument.address);
  }
  return named;
}

}  // namespace hipsentry
