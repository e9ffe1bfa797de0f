"""Lets a Python function run ahead of one of LLDB's own commands, and answer in its place."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable

import lldb

from mixbt.adapters.lldb import host
from mixbt.adapters.lldb.release import lldb_release

# Importing `typing` would double the time that loading takes.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ctypes import CDLL

_FIRST_WITH_PYTHON_BINDING = 19
_SET_OVERRIDE = "_ZN4lldb20SBCommandInterpreter26SetCommandOverrideCallbackEPKcPFbPvPS2_ES3_"
_callbacks: list[object] = []
"""LLDB holds only their addresses."""


def override(debugger: lldb.SBDebugger, command: str, callback: Callable[..., bool]) -> None:
    """Puts a callback before one of LLDB's own commands.

    `callback` gets the words of the command. If it returns True, LLDB does not run the command.
    """
    interpreter = debugger.GetCommandInterpreter()
    if not interpreter.CommandExists(command.partition(" ")[0]):
        return
    if lldb_release() >= _FIRST_WITH_PYTHON_BINDING:
        interpreter.SetCommandOverrideCallback(command, callback)
    else:
        _override_through_cpp(interpreter, command, callback)


def _override_through_cpp(
    interpreter: lldb.SBCommandInterpreter, command: str, callback: Callable[..., bool]
) -> None:
    """Older LLDBs have the same function in their stable C++ interface, but no Python binding for it."""
    import ctypes
    from itertools import count, takewhile

    def call(_baton: int, argv: dict[int, bytes]) -> bool:
        """Passes a command's words to the callback.

        `argv` is a pointer that can be indexed. Its last word is None.
        """
        words = takewhile(lambda word: word is not None, (argv[index] for index in count()))
        return callback(*map(os.fsdecode, words))

    _callbacks.append(ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_void_p, ctypes.POINTER(ctypes.c_char_p))(call))
    this = ctypes.c_void_p(int(interpreter.this))
    cpp_interface()[_SET_OVERRIDE](this, command.encode(), _callbacks[-1], None)


def cpp_interface() -> CDLL:
    """LLDB's stable C++ interface, whose functions are found by their mangled names."""
    import ctypes

    # A module that is linked into the running program has no file.
    return ctypes.CDLL(getattr(lldb._lldb, "__file__", None))


def answer(debugger: lldb.SBDebugger, output: str = "", error: str = "") -> None:
    """Gives the outcome of a command. An override gets no result object, but a script that asks has one."""
    result = scripts_result()
    if result is None:
        host.write(debugger.GetOutputFile(), output)
        host.write(debugger.GetErrorFile(), error)
        return
    result.Print(output)
    result.SetStatus(lldb.eReturnStatusSuccessFinishResult)
    if error.startswith("error: "):
        result.SetError(error.removeprefix("error: "))
    elif error:
        result.AppendWarning(error.removeprefix("warning: "))


def refuse(debugger: lldb.SBDebugger, reason: str) -> bool:
    """Returns True, as an override does for a command that LLDB must not run."""
    from mixbt.render.text import diagnostic

    answer(debugger, error=f"error: {diagnostic(reason)}\n")
    return True


def scripts_result() -> lldb.SBCommandReturnObject | None:
    """The one that Python code has passed to the innermost call of `HandleCommand`."""
    frame = sys._getframe().f_back
    while frame is not None and frame.f_code.co_name != "HandleCommand":
        frame = frame.f_back
    arguments = frame.f_locals.get("args", ()) if frame is not None else ()
    return next((each for each in arguments if isinstance(each, lldb.SBCommandReturnObject)), None)
