"""PyTorch's real backward pass, on the CPU. One of its nodes frees a GPU buffer, and the next one uses it."""

import ctypes
import sys

import torch

framework = ctypes.CDLL(sys.argv[1])
framework.framework_allocate_on_gpu.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
buffer = ctypes.c_void_p()


class Release(torch.autograd.Function):
    @staticmethod
    def forward(_context, values):
        return values.clone()

    @staticmethod
    def backward(_context, gradient):
        if sys.argv[2] != "fixed":
            framework.framework_free_on_gpu(buffer)
        return gradient


def use_buffer(gradient):
    framework.framework_scale(buffer, 16)
    return gradient


assert framework.framework_allocate_on_gpu(ctypes.byref(buffer), 4096) == 0
weights = torch.ones(4, requires_grad=True)
for step in range(3):
    other = weights * 3
    doubled = weights * 2  # @multiply
    doubled.register_hook(use_buffer)
    released = Release.apply(doubled) if step == 2 else doubled  # @release
    (released + other).sum().backward()
assert weights.grad.tolist() == [15] * 4
assert framework.framework_wait() == 0
