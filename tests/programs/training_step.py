"""A training step's mix of tensors and launches, from deep Python stacks, in turns with and without the shim.

    training_step.py PROGRAMS STEPS

Prints the nanoseconds for each event without the shim, and how many the shim adds.
"""

import ctypes
import statistics
import sys
import time

OPERATIONS = 1500
EVENTS = 3 * OPERATIONS

native = ctypes.CDLL(sys.argv[1] + "/libtraining_step.so")
native.start((sys.argv[1] + "/libstand_ins.so").encode())


class Module:
    """Called as PyTorch's modules are, which puts several of the interpreter's native frames between two of them."""

    def __call__(self, *arguments):
        return self.forward(*arguments)

    def forward(self, depth, first):
        if depth > 0:
            return self(depth - 1, first)
        for number in range(first, first + 30, 2):
            native.operation(ctypes.c_size_t(number))
            native.operation(ctypes.c_size_t(number + 1))


def step(through_shim):
    native.use_shim(through_shim)
    start = time.thread_time_ns()
    for first in range(0, OPERATIONS, 30):
        Module()(5 + first // 30 % 5, first)
    return (time.thread_time_ns() - start) / EVENTS


turns = [(step(False), step(True)) for _ in range(int(sys.argv[2]))][5:]
print(statistics.median(plain for plain, _ in turns), statistics.median(checked - plain for plain, checked in turns))
