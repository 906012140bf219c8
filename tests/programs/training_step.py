"""A training step's mix of tensors and launches, from deep Python stacks, in turns with and without the shim.

    training_step.py PROGRAMS STEPS

Prints the nanoseconds for each event without the shim, and how many the shim adds.
"""

import ctypes
import statistics
import sys
import time

EVENTS = 3 * 2200

native = ctypes.CDLL(sys.argv[1] + "/libtraining_step.so")
native.start((sys.argv[1] + "/libstand_ins.so").encode())
native.backward.restype = ctypes.c_double


class Module:
    """Called as PyTorch's modules are, which puts several of the interpreter's native frames between two of them."""

    def __call__(self, *arguments):
        return self.forward(*arguments)

    def forward(self, depth):
        if depth > 0:
            return self(depth - 1)
        for _ in range(15):
            native.forward()
            native.forward()


def step(through_shim):
    native.begin_step(through_shim)
    start = time.thread_time_ns()
    for layer in range(30):
        Module()(5 + layer % 5)
    return (time.thread_time_ns() - start + native.backward()) / EVENTS


# A build with switches is laid out from a profile of both settings, so that neither is on a detour.
switch_off = getattr(ctypes.CDLL(None), "hipsentry_switch_off", lambda parts: None)


def turn(number):
    switch_off(7 if number % 3 == 2 else 0)
    return step(False), step(True)


turns = [turn(number) for number in range(int(sys.argv[2]))][5:]
print(statistics.median(plain for plain, _ in turns), statistics.median(checked - plain for plain, checked in turns))
