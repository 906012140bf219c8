"""Makes HIP calls from awkward places, and prints each one's stack as sys._getframe has it.

Each call is a fill of 0 bytes whose value is its number. ctypes releases the GIL for it.
"""

import atexit
import contextlib
import ctypes
import json
import sys
import threading

hip = ctypes.CDLL(sys.argv[1])
hip.hipMemsetD32.argtypes = [ctypes.c_void_p, ctypes.c_int, ctypes.c_size_t]
numbers = iter(range(1, 1 << 30))
lock = threading.Lock()


def stack():
    frames, frame = [], sys._getframe(1)
    while frame:
        frames.append([frame.f_code.co_name, frame.f_code.co_filename, frame.f_lineno])
        frame = frame.f_back
    return frames


def call():
    with lock:
        number = next(numbers)
    frames, _ = stack(), hip.hipMemsetD32(None, number, 0)
    with lock:
        print(json.dumps([number, frames]))


def générateur():
    for _ in range(3):
        yield call()


async def 协程():
    call()


class 𐐀Layer:
    def __init__(self):
        call()


def through_native_code():
    compare = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(lambda a, b: call() or 0)
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, compare)


def work():
    list(générateur())
    with contextlib.suppress(StopIteration):
        协程().send(None)
    for round_ in range(40):
        𐐀Layer()
        # Code objects die here, and the next ones take their addresses, often enough to have been learnt.
        exec(compile("\n" * (round_ // 6 % 3) + "call()", f"<𐐀{round_ // 20}>", "exec"))


class Nested:
    """Its stacks differ in one line of one frame. Each call passes through the interpreter's native code."""

    def __call__(self, depth, other_line_at):
        if depth == other_line_at:
            return self(depth - 1, None)
        return self(depth - 1, other_line_at) if depth > 0 else DiesAtReturn.use()


class DiesAtReturn:
    def __del__(self):
        call()

    @classmethod
    def use(cls):
        call()
        _local = cls()


class DiesAtShutdown:
    def __del__(self, fill=hip.hipMemsetD32):
        fill(None, 0, 0)


through_native_code()
for _ in range(6):
    for level in range(1, 56):
        Nested()(55, level)
threads = [threading.Thread(target=work) for _ in range(4)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
atexit.register(call)
last = DiesAtShutdown()
