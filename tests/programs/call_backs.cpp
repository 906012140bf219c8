// Two functions that differ only in their names, for stacks that differ only in one native frame.
extern "C" {

[[gnu::visibility("default")]] int call_back_left(int (*function)()) { return function() + 1; }
[[gnu::visibility("default")]] int call_back_right(int (*function)()) { return function() + 2; }
}
