// Libraries that no package here provides: a Python from the future, roctx, and PyTorch 2's reports of tensors.
extern "C" {

[[gnu::visibility("default")]] const char* Py_GetVersion() { return "3.99.0 (main)"; }
[[gnu::visibility("default")]] int roctxRangePushA(const char* /*text*/) { return 0; }
[[gnu::visibility("default")]] int roctxRangePop() { return 0; }
[[gnu::visibility("default")]] void _ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE() {}
[[gnu::visibility("default")]] void _ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE() {}
}
