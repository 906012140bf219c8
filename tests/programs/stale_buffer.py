"""A torchrun worker whose rank 1 keeps a pointer to a small buffer, which is freed and then allocated over."""

import ctypes
import os
import sys

framework = ctypes.CDLL(sys.argv[1])
framework.framework_allocate_on_gpu.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
SIZE = 64 << 10


def main() -> None:
    faulty = os.environ["RANK"] == "1" and sys.argv[2] != "fixed"
    old, new = ctypes.c_void_p(), ctypes.c_void_p()
    assert framework.framework_allocate_on_gpu(ctypes.byref(old), SIZE) == 0  # @alloc
    assert framework.framework_free_on_gpu(old) == 0  # @free
    assert framework.framework_allocate_on_gpu(ctypes.byref(new), SIZE) == 0
    print("same address:", old.value == new.value)
    assert framework.framework_scale(old if faulty else new, SIZE // 4) == 0  # @use
    assert framework.framework_wait() == 0


main()
