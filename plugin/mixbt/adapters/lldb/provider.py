"""Puts mixed stacks into LLDB's own frame lists, where LLDB has frame providers.

LLDB calls a provider from any of its threads, with the frame list locked. A call from there that takes the
target's lock deadlocks with a command that holds it. So every answer is worked out beforehand.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import lldb

from mixbt.adapters.lldb import host
from mixbt.adapters.lldb.symbols import UNLOADED, function_for, make_module
from mixbt.commands.render_values import Limits
from mixbt.formats.symbol_file import Function
from mixbt.model.arch import Arch
from mixbt.model.errors import TargetError
from mixbt.model.frames import ManagedFrame

_EVENT_WAIT_SECONDS = 2.0
_EVENT_POLL_SECONDS = 0.0005


class Frame:
    """What LLDB's ScriptedFrame asks for. It has no registers: LLDB 22 crashes if it is given any."""

    def __init__(
        self,
        name: str,
        pc: int | None,
        context: lldb.SBSymbolContext | None,
        variables: Callable[[], lldb.SBValueList] | None,
    ) -> None:
        self._name = name
        self._pc = pc
        self._context = context
        self._read_variables = variables
        self._variables: lldb.SBValueList | None = None

    def get_id(self) -> int:
        """LLDB renumbers the frame. Zero makes it look up the pc itself, past the end of any bridge."""
        return 0

    def get_pc(self) -> int:
        return self._pc or int(lldb.LLDB_INVALID_ADDRESS)

    def get_symbol_context(self) -> lldb.SBSymbolContext | None:
        return self._context

    def get_function_name(self) -> str:
        return self._name

    def get_display_function_name(self) -> str:
        return self._name

    def is_inlined(self) -> bool:
        return False

    def is_artificial(self) -> bool:
        return False

    def is_hidden(self) -> bool:
        return False

    def get_register_info(self) -> None:
        return None

    def get_register_context(self) -> None:
        return None

    def get_variables(self, _filters: object = None) -> lldb.SBValueList:
        """Only commands and editors ask for these, and they already hold the target's lock."""
        if self._variables is None:
            self._variables = self._read_variables() if self._read_variables else lldb.SBValueList()
        return self._variables

    def get_value_for_variable_expression(
        self, name: str, _options: int, error: lldb.SBError
    ) -> lldb.SBValue:
        value = self.get_variables().GetFirstValueByName(name)
        if not value.IsValid():
            error.SetErrorString(f"no variable named '{name}' found in this frame")
        return value


class Contexts:
    """LLDB prints a line only if it came from a module. One module's line serves as the pattern for all."""

    def __init__(self, arch: Arch) -> None:
        self._arch = arch
        self._module = make_module(arch, [Function("pattern", UNLOADED, 1, "pattern", 1)])
        self._line = self._module.ResolveFileAddress(UNLOADED).GetLineEntry()
        self._made: dict[tuple[str, int], lldb.SBSymbolContext] = {}
        self._variable_modules: list[lldb.SBModule] = []

    def at(self, file: str, line: int) -> lldb.SBSymbolContext:
        if (file, line) not in self._made:
            entry = lldb.SBLineEntry(self._line)
            entry.SetFileSpec(lldb.SBFileSpec(file, False))
            entry.SetLine(line)
            context = self._made[file, line] = lldb.SBSymbolContext()
            context.SetModule(self._module)
            context.SetLineEntry(entry)
        return self._made[file, line]

    def variables(self, target: lldb.SBTarget, frame: ManagedFrame, limits: Limits) -> lldb.SBValueList:
        """LLDB lists only variables that came from debug information."""
        module = make_module(self._arch, [function_for(frame, UNLOADED, 1, limits)])
        self._variable_modules.append(module)
        return module.ResolveFileAddress(UNLOADED).GetBlock().GetVariables(target, True, True, False)


class _Offer(NamedTuple):
    stacks: dict[int, Sequence[int | Frame]]
    """A number stands for that one of LLDB's own frames."""
    untaken: set[int]
    command_thread: int
    stop: int


_offers: dict[int, _Offer] = {}


class Provider:
    """LLDB makes one for a thread whenever it has dropped that thread's frames."""

    @staticmethod
    def get_description() -> str:
        return "mixbt: managed frames"

    @staticmethod
    def get_priority() -> int:
        """First, since it names LLDB's own frames by number."""
        return 0

    @staticmethod
    def applies_to_thread(thread: lldb.SBThread) -> bool:
        process, tid = thread.GetProcess(), thread.GetThreadID()
        offer = _offers.get(process.GetUniqueID())
        if offer is None or tid not in offer.stacks:
            return False
        if tid in offer.untaken:
            return True
        # The frames were dropped again: either an expression has run, or the process is being stepped.
        return threading.get_ident() == offer.command_thread and process.GetStopID() == offer.stop

    def __init__(self, input_frames: lldb.SBFrameList, _arguments: lldb.SBStructuredData) -> None:
        thread = input_frames.GetThread()
        offer = _offers[thread.GetProcess().GetUniqueID()]
        offer.untaken.discard(thread.GetThreadID())
        self._frames = offer.stacks[thread.GetThreadID()]

    def get_frame_at_index(self, index: int) -> int | Frame | None:
        return self._frames[index] if index < len(self._frames) else None


class Registration:
    """It must end before the process runs on: LLDB would reuse provided frames, with stale numbers."""

    def __init__(
        self, process: lldb.SBProcess, stacks: dict[int, Sequence[int | Frame]], command_thread: int
    ) -> None:
        self._target = process.GetTarget()
        self._key = process.GetUniqueID()
        _offers[self._key] = _Offer(stacks, set(stacks), command_thread, process.GetStopID())
        error = lldb.SBError()
        with _unannounced(self._target.GetDebugger()):
            name = f"{__name__}.{Provider.__name__}"
            self._id = self._target.RegisterScriptedFrameProvider(name, lldb.SBStructuredData(), error)
        if error.Fail():
            raise TargetError(f"LLDB does not accept the frame provider: {error.GetCString()}")
        for tid in stacks:
            # LLDB tells frames with equal pcs apart only if it fetches them in one go.
            process.GetThreadByID(tid).GetNumFrames()

    def end(self) -> None:
        del _offers[self._key]
        with _unannounced(self._target.GetDebugger()):
            self._target.RemoveScriptedFrameProvider(self._id)


@contextmanager
def _unannounced(debugger: lldb.SBDebugger) -> Iterator[None]:
    """When providers change, the command line's event thread prints the status of every thread.

    Those events are taken from it, and what it prints of those that it got first is discarded.
    """
    if not host.IS_COMMAND_LINE:
        yield
        return
    listener, output = debugger.GetListener(), debugger.GetOutputFile()
    _await_event_thread(listener)
    output.Flush()
    descriptor = output.GetFile().fileno()
    saved, null = os.dup(descriptor), os.open(os.devnull, os.O_WRONLY)
    os.dup2(null, descriptor)
    try:
        yield
        others = []
        while listener.GetNextEvent(event := lldb.SBEvent()):
            if not lldb.SBThread.EventIsThreadEvent(event):
                others.append(event)
        _await_event_thread(listener)
        output.Flush()
    finally:
        os.dup2(saved, descriptor)
        os.close(saved)
        os.close(null)
    for event in others:
        listener.AddEvent(event)


def _await_event_thread(listener: lldb.SBListener) -> None:
    """It has finished with every earlier event by the time that it takes an empty one."""
    listener.AddEvent(lldb.SBEvent(0, "mixbt"))
    deadline = time.monotonic() + _EVENT_WAIT_SECONDS
    while listener.PeekAtNextEvent(lldb.SBEvent()) and time.monotonic() < deadline:
        time.sleep(_EVENT_POLL_SECONDS)
