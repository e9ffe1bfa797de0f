"""Imports pyelftools and construct without the debugging aids that they import and that we never reach.

From Python 3.13 on, `pdb` calls a function that LLDB's stand-in for readline lacks, so it is always put off.
The others only cost time, a fifth of a whole run of `mixbt core`. They are put off in our own process alone.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType

_PUT_OFF = ["pdb"]


def own_process() -> None:
    """Says that no other code shares this interpreter."""
    _PUT_OFF[:] = "inspect", "logging.config", "pdb", "pprint", "traceback"
    # We take only tables of constants from pyelftools. They import its parsers for a marker that we ignore.
    _PUT_OFF.append("elftools.construct")


class _OnFirstCall(ModuleType):
    """The libraries only ever call functions of these modules, so the real import can wait for a call."""

    def __getattr__(self, name: str) -> Callable[..., object]:
        if name.startswith("__"):
            raise AttributeError(name)

        def call(*args: object, **options: object) -> object:
            return getattr(import_module(self.__name__), name)(*args, **options)

        return call


@contextmanager
def lean_import() -> Iterator[None]:
    deferred = [name for name in _PUT_OFF if name not in sys.modules]
    sys.modules.update((name, _OnFirstCall(name)) for name in deferred)
    try:
        yield
    finally:
        for name in deferred:
            del sys.modules[name]
