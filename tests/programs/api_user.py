"""Uses the Python API around a double free, and prints what it was told as JSON.

api_user.py RUNTIME buggy|fixed
"""

import contextlib
import ctypes
import dataclasses
import json
import sys

import hipsentry

hip = ctypes.CDLL(sys.argv[1])


@hipsentry.label("release")
def release(block):
    hip.hipFree(block)


def generator():
    yield


for misuse in (lambda: hipsentry.label(3), lambda: hipsentry.label("steps")(generator)):
    with contextlib.suppress(TypeError):
        misuse()
        sys.exit("a misuse of label was let through")

with hipsentry.label("left before the first call"):
    before = hipsentry.findings()
with hipsentry.label('step "é"'):
    block = ctypes.c_void_p()
    hip.hipMalloc(ctypes.byref(block), 64)
    for _ in range(3 if sys.argv[2] == "buggy" else 1):
        release(block)
hip.hipSetDevice(99)

print(
    json.dumps(
        {
            "active": hipsentry.is_active(),
            "before": before,
            "findings": [dataclasses.asdict(one) for one in hipsentry.findings()],
            "with_notes": [one.kind for one in hipsentry.findings(notes=True)],
        }
    )
)
