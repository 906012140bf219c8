"""Makes nodes for a backward pass in awkward places, and prints each one's stack as sys._getframe has it.

    forward_lines.py HIP STAND_INS SET_EDGE EVALUATE

Then it runs the nodes. Each makes a fill of 0 bytes whose value is its number.
"""

import ctypes
import functools
import json
import sys
import threading

hip, stand_ins = ctypes.CDLL(sys.argv[1]), ctypes.CDLL(sys.argv[2])
hip.hipMemsetD32.argtypes = [ctypes.c_void_p, ctypes.c_int, ctypes.c_size_t]
stand_ins.new_node.restype = ctypes.c_void_p
set_edge = functools.partial(stand_ins[sys.argv[3]], None)
use_gpu = functools.partial(hip.hipMemsetD32, None, 0, 0)
nodes = []


@ctypes.CFUNCTYPE(None)
def run_node():
    hip.hipMemsetD32(None, number, 0)


def edge():
    """The edge of a new node, for the caller to give to set_edge on the same line."""
    frames, frame = [], sys._getframe(1)
    while frame:
        frames.append([frame.f_code.co_name, frame.f_code.co_filename, frame.f_lineno])
        frame = frame.f_back
    node = ctypes.c_void_p(stand_ins.new_node(run_node))
    nodes.append((node, frames))
    return ctypes.byref(node)


def one_view():
    set_edge(edge())


def layer():
    set_edge(edge())
    use_gpu()
    for _ in range(2):
        set_edge(edge())
        set_edge(edge())
    one_view()
    set_edge(edge())


def generator():
    for _ in range(2):
        set_edge(edge())
        yield set_edge(edge())


def branch(second, on_gpu):
    if on_gpu:
        use_gpu()
    if not second:
        return set_edge(edge())
    return set_edge(edge())


class Nested:
    """Its stacks differ in one line of one frame. Each call passes through the interpreter's native code."""

    def __call__(self, depth, other_line_at, work, *arguments):
        if depth == other_line_at:
            return self(depth - 1, None, work, *arguments)
        return self(depth - 1, other_line_at, work, *arguments) if depth > 0 else work(*arguments)


def forward():
    for round_ in range(3):  # A line is only recognised the second time.
        for level in range(1, 21):
            Nested()(20, level, one_view)
        for level in range(1, 21):
            Nested()(20, level, layer)
        for level in range(1, 21):
            Nested()(20, level, branch, level % 2 == 0, True)
        # Without a call of the GPU's, another branch is told from the same call going on by the nearest callers alone.
        for level in range(1, 4):
            for second in (False, True):
                Nested()(20, level if second else None, branch, second, False)
        steps = generator()
        next(steps)
        next(steps)
        # Code objects die here, and the next ones take their addresses.
        for blank_lines in range(6):
            exec(compile("\n" * blank_lines + "set_edge(edge())\nset_edge(edge())", f"<cell {round_ // 2}>", "exec"))


use_gpu()
threads = [threading.Thread(target=forward) for _ in range(2)]
for thread in threads:
    thread.start()
forward()
for thread in threads:
    thread.join()
for number, (node, frames) in reversed(list(enumerate(nodes, 1))):
    stand_ins[sys.argv[4]](None, None, node, None, None)
    print(json.dumps([number, frames]))
