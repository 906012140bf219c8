// The EventLog that leads to the process's recorder.
#pragma once

#include "shim/record/event_log.h"
#include "shim/record/recorder.h"

namespace hipsentry {

class RecorderLog final : public EventLog {
 public:
  /// Without an origin, the events are the shim's own, and any thread may use the log.
  explicit RecorderLog(Recorder& recorder, Origin* origin = nullptr) : recorder_(recorder), origin_(origin) {}

  Caller caller() const override { return origin_ != nullptr ? origin_->caller : Origin::of_shim().caller; }

  uint64_t record_for_device(int32_t device, Event&& event) const override {
    Origin origin = origin_ != nullptr ? *origin_ : Origin::of_shim();
    origin.caller.device = device;
    const uint64_t seq = recorder_.record(origin, std::move(event)).seq;
    if (origin_ != nullptr) origin_->stack = origin.stack;
    return seq;
  }

 private:
  void with_model(const std::function<void(Model&)>& read) const override { recorder_.with_model(read); }

  Recorder& recorder_;
  Origin* origin_;
};

}  // namespace hipsentry
