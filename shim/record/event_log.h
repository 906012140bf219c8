// How a memory policy tells what it has done, and learns what the program has.
#pragma once

#include <functional>

#include "tracer/model/model.h"

namespace hipsentry {

/// Its events belong to one call of the program's, or to none.
class EventLog {
 public:
  virtual Caller caller() const = 0;

  /// These return the event's sequence number.
  uint64_t record(Event&& event) const { return record_for_device(caller().device, std::move(event)); }
  virtual uint64_t record_for_device(int32_t device, Event&& event) const = 0;

  /// What `question` makes of the model, under the model's lock. Once recording has stopped, the answer is `otherwise`.
  template <class Answer, class Question>
  Answer ask(Answer otherwise, Question question) const {
    with_model([&](Model& model) { otherwise = question(model); });
    return otherwise;
  }

  /// Also true if it is not known.
  bool any_capture() const {
    return ask(true, [](const Model& model) { return !model.graphs.captures.empty(); });
  }

  /// The freed block that was the last owner of the address.
  std::optional<FreedBlock> freed_at(Address address) const {
    return ask(std::optional<FreedBlock>(), [&](Model& model) {
      const FreedBlock* freed = model.blocks.freed_at(address);
      return freed != nullptr ? std::optional(*freed) : std::nullopt;
    });
  }

 protected:
  ~EventLog() = default;

 private:
  virtual void with_model(const std::function<void(Model&)>& read) const = 0;
};

}  // namespace hipsentry
