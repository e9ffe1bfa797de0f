"""Keeps `lldb --batch` going when a thread has taken a runtime's signal just as another has stopped.

After a command whose result says that it ran the process, LLDB takes any thread's signal for a crash, and
skips the remaining commands. From LLDB 21 a callback gets the result first, and can empty it.
"""

from __future__ import annotations

import ctypes
import os
from collections.abc import Sequence
from typing import Any

import lldb

from mixbt.adapters.common.listings import process_file
from mixbt.adapters.lldb import host
from mixbt.adapters.lldb.overrides import cpp_interface

_OPTIONS = {"-b", "-batch", "--batch"}
_CRASHES = (lldb.eStopReasonSignal, lldb.eStopReasonException, lldb.eStopReasonInstrumentation)
_SET_CALLBACK = (
    "_ZN4lldb20SBCommandInterpreter16SetPrintCallbackEPFNS_33CommandReturnObjectCallbackResultE"
    "RNS_21SBCommandReturnObjectEPvES4_"
)
_RESULT = "_ZN4lldb21SBCommandReturnObject"


def can_help() -> bool:
    """Whether this is `lldb --batch`, and has the callback."""
    words = (process_file(os.getpid(), "cmdline") or "").partition("\0--\0")[0].split("\0")
    has_callback = hasattr(lldb.SBCommandInterpreter, "SetPrintCallback")
    return host.IS_COMMAND_LINE and has_callback and not _OPTIONS.isdisjoint(words)


class Batch:
    """Sets the callback through the C++ interface, since the Python binding passes a copy of the result."""

    def __init__(self, debugger: lldb.SBDebugger) -> None:
        self._debugger = debugger
        self._harmless: tuple[int, int] | None = None
        self._callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(self._on_result)
        interpreter = debugger.GetCommandInterpreter()
        cpp_interface()[_SET_CALLBACK](ctypes.c_void_p(int(interpreter.this)), self._callback, None)

    def signal_waits(self, process: lldb.SBProcess, others: Sequence[lldb.SBThread]) -> None:
        """Notes a stop at which a runtime's signal waits. The `others` have stopped for another reason."""
        if all(each.GetStopReason() not in _CRASHES for each in others):
            self._harmless = host.stop_of(process)

    def _on_result(self, result: int, _baton: int) -> int:
        harmless, self._harmless = self._harmless, None
        is_harmless = harmless and harmless == host.stop_of(self._debugger.GetSelectedTarget().GetProcess())
        if is_harmless and _call(result, "9SucceededEv", ctypes.c_bool):
            for file, getter in (
                (self._debugger.GetOutputFile(), "9GetOutputEv"),
                (self._debugger.GetErrorFile(), "8GetErrorEv"),
            ):
                file.Write(_call(result, getter, ctypes.c_char_p) or b"")
                file.Flush()
            _call(result, "5ClearEv", None)
        return int(lldb.eCommandReturnObjectPrintCallbackSkipped)


def _call(result: int, method: str, returns: Any) -> Any:
    """Calls a method of a C++ result, by the end of its mangled name."""
    return ctypes.CFUNCTYPE(returns, ctypes.c_void_p)((_RESULT + method, cpp_interface()))(result)
