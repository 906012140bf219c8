"""Makes the same HIP call from the same Python lines, by way of two native functions in turn.

Each call is a fill of 0 bytes whose value is 0 for the left function, and 1 for the right one.
"""

import ctypes
import sys

hip = ctypes.CDLL(sys.argv[1])
hip.hipMemsetD32.argtypes = [ctypes.c_void_p, ctypes.c_int, ctypes.c_size_t]
native = ctypes.CDLL(sys.argv[2])
fill = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: hip.hipMemsetD32(None, side, 0))
for side in [0] * 20 + [1, 0] * 20:
    (native.call_back_left, native.call_back_right)[side](fill)
