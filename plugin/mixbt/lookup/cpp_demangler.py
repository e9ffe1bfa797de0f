"""The demangler of this machine's C++ library, which is the one that GDB is built with, within a budget.

A mangled name can refer to its own earlier parts, so a short one can stand for gigabytes, and the library
sets no limit. A name that might is demangled in a child process, which the kernel ends when its time is up.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache

MAX_NAME_SIZE = 1 << 16
_MAX_SYMBOL_SIZE = 4096
_LIBRARY = "libc++abi.dylib" if sys.platform == "darwin" else "libstdc++.so.6"
_SAFE_STEPS = 1 << 22
_SECONDS = 0.1
"""Of processor time, for one name."""
_MAX_OVERRUNS = 10
_overruns: list[str] = []
"""After a few, no more doubtful names are tried."""


@cache
def demangle_cpp(name: str) -> str | None:
    """A C++ name, demangled.

    None if the name is not valid or too costly, or if this machine has no C++ library.
    """
    call = _library_call()
    if call is None or len(name) > _MAX_SYMBOL_SIZE:
        return None
    text = call(name) if _most_steps(name) <= _SAFE_STEPS else _in_child(call, name)
    return text.decode(errors="replace") if 0 < len(text) <= MAX_NAME_SIZE else None


def has_library() -> bool:
    return _library_call() is not None


def _most_steps(name: str) -> int:
    """An upper estimate of the work. What merely looks like a reference counts too."""
    substitutions = len(re.findall(r"S(?=[0-9A-Z]*_)", name))
    parameters = len(re.findall(r"T(?=[0-9]*_)", name))
    # A conversion operator's arguments may be parsed twice. An expansion repeats for each pack member.
    doublings = substitutions + 2 * parameters + name.count("cv")
    expansions = len(re.findall("Dp|sp", name)) if "J" in name or "II" in name else 0
    steps: int = len(name) ** (1 + min(expansions, 8)) << doublings
    return steps


def _in_child(call: Callable[[str], bytes], name: str) -> bytes:
    import signal

    if len(_overruns) >= _MAX_OVERRUNS or not hasattr(os, "fork"):
        return b""
    reading, writing = os.pipe()
    with open(reading, "rb") as answer:
        try:
            child = os.fork()
            if child == 0:
                try:
                    signal.signal(signal.SIGPROF, signal.SIG_DFL)
                    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGPROF})
                    signal.setitimer(signal.ITIMER_PROF, _SECONDS)
                    os.close(reading)
                    os.write(writing, call(name)[: MAX_NAME_SIZE + 1] + b"\0")
                finally:
                    os._exit(0)
        except OSError:
            return b""
        finally:
            os.close(writing)
        text, finished, _ = answer.read().partition(b"\0")
    with suppress(ChildProcessError):
        os.waitpid(child, 0)
    if not finished or len(text) > MAX_NAME_SIZE:
        _overruns.append(name)
        return b""
    return text


@cache
def _library_call() -> Callable[[str], bytes] | None:
    try:
        import ctypes

        library = ctypes.CDLL(_LIBRARY)
    except (ImportError, OSError):
        return None
    cxa_demangle, free = library["__cxa_demangle"], library["free"]
    cxa_demangle.restype = ctypes.c_void_p

    def call(name: str) -> bytes:
        address = cxa_demangle(name.encode(), None, None, None)
        if not address:
            return b""
        text = ctypes.string_at(address)
        free(ctypes.c_void_p(address))
        return text

    return call
