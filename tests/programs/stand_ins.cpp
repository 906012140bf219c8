// Libraries that no package here provides: a Python from the future, and roctx.
extern "C" {

[[gnu::visibility("default")]] const char* Py_GetVersion() { return "3.99.0 (main)"; }
[[gnu::visibility("default")]] int roctxRangePushA(const char* /*text*/) { return 0; }
[[gnu::visibility("default")]] int roctxRangePop() { return 0; }
}
