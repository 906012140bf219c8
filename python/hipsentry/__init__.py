"""Talks to hipsentry from inside a program that it checks. Without `hipsentry run`, nothing here has any effect."""

from __future__ import annotations

import ctypes
import dataclasses
import functools
import inspect
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, TypeVar, cast

__all__ = ["Finding", "findings", "installed_folder", "is_active", "label"]

_Function = TypeVar("_Function", bound=Callable[..., Any])

# The functions of hipsentry.h are in the process only if the library has been preloaded.
_process = ctypes.CDLL(None)
_is_loaded = hasattr(_process, "hipsentry_findings")
if _is_loaded:
    _process.hipsentry_findings.argtypes = [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_int]
    _process.hipsentry_findings.restype = ctypes.c_size_t


@dataclasses.dataclass(frozen=True)
class Finding:
    """One thing that is wrong at one place in the program, however often it has happened there."""

    id: int
    """Tells it from this process's other findings, and stays the same."""
    kind: str
    """Such as "use-after-free"."""
    severity: Literal["error", "warning", "note"]
    message: str
    text: str
    """As it is printed, with its stacks."""
    count: int
    """How often it has happened so far."""
    fails: bool = False
    """Whether `--fail-on` names it. Without that option, whether it is an error."""
    api: str = ""
    """The call in which it first arose, if there was one."""


def is_active() -> bool:
    """Whether this process's GPU calls are being checked, or will be from the first."""
    return _is_loaded and bool(_process.hipsentry_is_active())


def findings(*, notes: bool = False) -> list[Finding]:
    """This process's errors and warnings so far, oldest first, without the suppressed ones.

    Notes are left out, unless `notes` is set or `--fail-on` names them.
    """
    if not _is_loaded:
        return []
    buffer = ctypes.create_string_buffer(1)
    # Another thread may add a finding between two calls.
    while (size := _process.hipsentry_findings(buffer, len(buffer), notes)) >= len(buffer):
        buffer = ctypes.create_string_buffer(size + 1)
    names = {field.name for field in dataclasses.fields(Finding)}
    lines = (json.loads(line) for line in buffer.value.splitlines())
    return [Finding(**{name: value for name, value in line.items() if name in names}) for line in lines]


class label:  # It is used as a function is.
    """Names a region of this thread's work, as a `with` block or a decorator. A finding inside it shows the name.

    The region is the thread's, so it must not be left open across an `await` or a `yield`.
    """

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise TypeError(f'a label is a string, as in label("forward"), not a {type(text).__name__}')
        self._text = text.encode(errors="replace")

    def __enter__(self) -> None:
        if _is_loaded:
            _process.hipsentry_label_push(self._text)

    def __exit__(self, *exception: object) -> None:
        if _is_loaded:
            _process.hipsentry_label_pop()

    def __call__(self, function: _Function) -> _Function:
        suspends = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
        if any(test(function) for test in suspends):
            raise TypeError("a label cannot span an await or a yield; use a with block between two of them")

        @functools.wraps(function)
        def labelled(*arguments: Any, **options: Any) -> Any:
            with self:
                return function(*arguments, **options)

        return cast(_Function, labelled)


def installed_folder() -> Path:
    """Has `lib/libhipsentry.so` for LD_PRELOAD and `include/hipsentry.h`, and serves as CMAKE_PREFIX_PATH."""
    return Path(__file__).resolve().parent / "_native"
