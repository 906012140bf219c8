"""Replays a graph on a new tensor at the captured one's address.

new_inputs.py RUNTIME FILE: the replay is made by code of that file name.
"""

import ctypes
import sys

hip, process = ctypes.CDLL(sys.argv[1]), ctypes.CDLL(None)
segment, stream, graph, executable = (ctypes.c_void_p() for _ in range(4))
SIZE = ctypes.c_size_t(512)

assert hip.hipMalloc(ctypes.byref(segment), ctypes.c_size_t(2 << 20)) == 0
assert hip.hipStreamCreate(ctypes.byref(stream)) == 0
process.hipsentry_pool_alloc(segment, SIZE)
assert hip.hipStreamBeginCapture(stream, 0) == 0
assert hip.hipMemsetAsync(segment, 1, SIZE, stream) == 0
assert hip.hipStreamEndCapture(stream, ctypes.byref(graph)) == 0
assert hip.hipGraphInstantiate(ctypes.byref(executable), graph, None, None, ctypes.c_size_t(0)) == 0

process.hipsentry_pool_free(segment)
process.hipsentry_pool_alloc(segment, SIZE)
exec(compile("assert hip.hipGraphLaunch(executable, stream) == 0", sys.argv[2], "exec"))
assert hip.hipStreamSynchronize(stream) == 0
