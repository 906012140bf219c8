"""A torchrun worker that loads its GPU library late and in a local scope, as PyTorch does.

Rank 1 launches a kernel on a freed block. Rank 0 waits for a kernel that never ends, until torchrun kills it.
"""

import ctypes
import os
import pathlib
import sys
import time

framework = ctypes.CDLL(sys.argv[1])
framework.framework_allocate.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
ready = pathlib.Path("rank0-is-waiting")


def allocate(size: int) -> ctypes.c_void_p:
    block = ctypes.c_void_p()
    assert framework.framework_allocate(ctypes.byref(block), size) == 0  # @alloc
    return block


def main() -> None:
    faulty = os.environ["RANK"] == "1" and sys.argv[2] != "fixed"
    stuck = os.environ["RANK"] == "0" and sys.argv[2] != "fixed"
    flag = allocate(1)
    block = allocate(3 << 20)
    ctypes.memset(flag, 0 if stuck else 1, 1)
    while faulty and not ready.exists():
        time.sleep(0.05)
    if faulty:
        assert framework.framework_free(block) == 0  # @free
    assert framework.framework_launch(block, flag) == 0  # @use
    if stuck:
        ready.touch()
    assert framework.framework_wait() == 0


main()
