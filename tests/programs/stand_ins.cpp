// Libraries that no package here provides: a Python from the future, roctx, and parts of PyTorch 2.
#include "stand_in_node.h"

[[gnu::visibility("default")]] void set_edge() __asm__(STAND_IN_SET_EDGE);
void set_edge() {}

[[gnu::visibility("default")]] void evaluate(void* engine, void* task, StandInNode* node) __asm__(STAND_IN_EVALUATE);
void evaluate(void* /*engine*/, void* /*task*/, StandInNode* node) { node->apply(); }

extern "C" {

/// A node that calls `work` when it is run. It is never freed.
[[gnu::visibility("default")]] StandInNode* new_node(void (*work)()) {
  struct CallingNode final : StandInNode {
    explicit CallingNode(void (*work)()) : work(work) {}
    void apply() override { work(); }
    void (*work)();
  };
  return new CallingNode(work);
}

[[gnu::visibility("default")]] const char* Py_GetVersion() { return "3.99.0 (main)"; }
[[gnu::visibility("default")]] int roctxRangePushA(const char* /*text*/) { return 0; }
[[gnu::visibility("default")]] int roctxRangePop() { return 0; }
[[gnu::visibility("default")]] void _ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE() {}
[[gnu::visibility("default")]] void _ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE() {}
}
