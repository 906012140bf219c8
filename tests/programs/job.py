"""A training job over a small caching allocator that reports its tensors as PyTorch's does.

    job.py FRAMEWORK keeps|drops [capped|full|waits|dies]

With `keeps`, each step's loss stays alive. With `dies`, the last rank is killed by the signal in SIGNAL.
"""

import ctypes
import os
import pathlib
import sys
import time

KIB = 1024
SEGMENT = 2048 * KIB
HIP_DEVICE = 6

framework = ctypes.CDLL(sys.argv[1])
c10 = ctypes.CDLL(str(pathlib.Path(sys.argv[1]).with_name("libstand_ins.so")))
report = c10["_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"]
report_full = c10["_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"]
unused = []


def new_segment(size):
    block = ctypes.c_void_p()
    framework.framework_allocate_on_gpu(ctypes.byref(block), ctypes.c_size_t(size))
    return block.value


# It is compiled under a name that makes its frames count as an installed package's.
exec(compile("""
class Tensor:
    def __init__(self):
        if not unused:
            start = new_segment(SEGMENT)
            unused.extend(range(start, start + SEGMENT, 64 * KIB))
        self.address = unused.pop()
        report(ctypes.c_void_p(self.address), ctypes.c_long(64 * KIB), 0, 0, HIP_DEVICE)

    def __del__(self):
        report(ctypes.c_void_p(self.address), ctypes.c_long(-64 * KIB), 0, 0, HIP_DEVICE)
        unused.append(self.address)
""", "/site-packages/framework.py", "exec"), globals())
make = globals()["Tensor"]

ending = sys.argv[3] if len(sys.argv) > 3 else ""
weights = [make() for _ in range(200)]  # @weights
losses = []
for _ in range(int(os.environ.get("STEPS", "100"))):
    activations = [make() for _ in range(20)]  # @activations
    loss = make()  # @loss
    if sys.argv[2] == "keeps":
        losses.append(loss)
    del activations, loss

if ending == "capped":
    allocated, reserved = ctypes.c_size_t(300 * 64 * KIB), ctypes.c_size_t(10 * SEGMENT)
    report_full(ctypes.c_long(64 * KIB), allocated, reserved, HIP_DEVICE)  # @use
if ending == "full":
    new_segment(1 << 40)
if ending == "dies" and os.environ["RANK"] == "1":
    while len(list(pathlib.Path("trace").glob("*.findings.jsonl"))) < 2:
        time.sleep(0.01)
    os.kill(os.getpid(), int(os.environ["SIGNAL"]))
if ending in ("waits", "dies"):
    print("ready", flush=True)
    while not os.path.exists("go"):
        framework.framework_wait()
        time.sleep(0.01)
weights.clear()
