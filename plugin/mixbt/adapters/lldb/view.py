"""The mixed stacks that LLDB has been given for one process, and the selection among their frames."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Optional, Union

import lldb

from mixbt.adapters.lldb import host, trees
from mixbt.adapters.lldb.bridges import Bridges
from mixbt.adapters.lldb.event_thread import await_events
from mixbt.adapters.lldb.loads import Loads
from mixbt.adapters.lldb.settings import Settings, debug_directories, source_search
from mixbt.adapters.lldb.source import check_interrupt, source_for
from mixbt.adapters.lldb.stack import Stack
from mixbt.adapters.lldb.symbols import Values
from mixbt.model.errors import TargetError
from mixbt.process.target import Target
from mixbt.walk.session import Session
from mixbt.walk.walker import links

if TYPE_CHECKING:
    from mixbt.adapters.lldb.provider import Registration

_Selection = Union[tuple[int, int, int, Optional[str]], int]
"""One of LLDB's own frames, by what does not change when frames are renumbered; or the number of a row."""


class View:
    """Lasts as long as the process or core."""

    def __init__(self, process: lldb.SBProcess, command_thread: int) -> None:
        self.process = process
        self.target = process.GetTarget()
        self._debugger = self.target.GetDebugger()
        self._command_thread = command_thread
        self._source = source_for(process)
        self.session = Session(Target(self._source), debug_directories(self._debugger))
        self._sources = source_search(self._debugger, self.session.target)
        self.loads = Loads(self.target)
        self._stop = self._natural_stop = -1
        # For one stop:
        self.has_listed = False
        """Whether a command has told LLDB where `list` goes on."""
        self._stacks: dict[int, Stack] = {}
        self._bridges: Bridges | None = None
        self._values: Values | None = None
        self._registration: Registration | None = None
        self._provided: set[int] = set()
        self._chosen: dict[int, int] = {}
        """Each thread's selected row, where LLDB's own selection cannot hold it."""

    @property
    def is_applied(self) -> bool:
        return self._bridges is not None

    @property
    def is_provided(self) -> bool:
        return self._registration is not None

    @property
    def is_current(self) -> bool:
        return bool(self.process.GetStopID() == self._natural_stop)

    @property
    def can_provide(self) -> bool:
        """The command line's event thread runs hooks too, and would wait for itself."""
        return host.HAS_PROVIDERS and (
            not host.IS_COMMAND_LINE or threading.get_ident() == self._command_thread
        )

    def provides(self, thread: lldb.SBThread) -> bool:
        return thread.GetThreadID() in self._provided

    def settings(self) -> Settings:
        return Settings(self._debugger, self._sources)

    def has_chosen(self, thread: lldb.SBThread) -> bool:
        return thread.GetThreadID() in self._chosen

    def keep_selection(self) -> None:
        """Remembers the selected frame before an expression.

        Having called a function, LLDB does not find a provided frame again.
        """
        thread = self.process.GetSelectedThread()
        if self.provides(thread) and thread.GetSelectedFrame().IsSynthetic():
            self._chosen.setdefault(thread.GetThreadID(), thread.GetSelectedFrame().GetFrameID())

    def forget_memory(self) -> None:
        """Has the next refresh read the process anew."""
        self._stop = -1

    def state_changed(self, *, moves_frames: bool) -> None:
        """Forgets what has been read, before a command that changes the process without running it."""
        self.forget_memory()
        if moves_frames and self._registration is not None:
            self._registration.lapse()
        else:
            self.keep_selection()

    def refresh(self) -> None:
        """Drops what the process has outrun."""
        if not self.is_current:
            if self.is_applied:
                self.withdraw()
            self._natural_stop = self.process.GetStopID()
            self.has_listed = False
        self.refresh_memory()

    def refresh_memory(self) -> None:
        """The part of `refresh` that leaves LLDB's frames alone, and so is safe on any thread."""
        stop = self.process.GetStopID(True)
        if stop != self._stop:
            self._stop = stop
            self._stacks = {}
            self._source.resumed()
            self.session.resumed()
            if not self.session.runtimes:
                self.session.look_for_runtimes()
        if self.loads.have_changed():
            self._stacks = {}
            self._source.modules_changed()
            self.session.modules_changed()

    def stack(self, thread: lldb.SBThread) -> Stack | None:
        """The thread's stack, if it has been prepared, and has more to show than LLDB's own."""
        stack = self._stacks.get(thread.GetThreadID())
        return stack if stack is not None and stack.mixed else None

    def has_managed_top(self, thread: lldb.SBThread) -> bool:
        """Whether frame 0 may be managed: the thread is in generated code, or in an interpreter's C loop."""
        if host.is_in_generated_code(thread):
            return True
        state = self.session.target.thread(thread.GetThreadID())
        return state is not None and any(link.frames for link in islice(links(self.session, state), 1))

    def execute_at_top(self, command: str) -> lldb.SBCommandReturnObject:
        """Runs a command in LLDB's own frame 0, which has the selected thread's registers."""
        self.use_own_frames()
        return host.execute_in(self.process.GetSelectedThread().GetFrameAtIndex(0), command)

    def before_expression(self) -> None:
        """An expression may write to memory, and have LLDB allocate some."""
        self.state_changed(moves_frames=False)
        if self.session.target.live:
            host.spare_other_signals(self.process.GetSelectedThread())

    def prepare(self, threads: Sequence[lldb.SBThread], depth: int, provide: Iterable[lldb.SBThread]) -> None:
        """Walks `threads` to `depth` frames, and makes the stacks of `provide` LLDB's frame lists."""
        self.refresh()
        selected = self.process.GetSelectedThread()
        wanted = {thread.GetThreadID() for thread in provide} if self.can_provide else set()
        depths = {selected.GetThreadID(): 1} | {thread.GetThreadID(): depth for thread in threads}
        number = self.selected_number(selected)
        depths[selected.GetThreadID()] = max(depths[selected.GetThreadID()], 2 * number + 2)
        known = all(tid in self._stacks and self._stacks[tid].reaches(each) for tid, each in depths.items())
        if known and all(tid in self._provided or not self._stacks[tid].mixed for tid in wanted):
            if self.provides(selected):
                self._chosen.pop(selected.GetThreadID(), None)
            return
        selection = self._selection(selected, number)
        if not known:
            self._build(depths)
        self._provide(wanted)
        self._restore(selected, selection)

    def use_own_frames(self) -> None:
        """Leaves LLDB its own frames, and the bridges that they rest on."""
        if self._registration is not None:
            thread = self.process.GetSelectedThread()
            number, stack = self.selected_number(thread), self.stack(thread)
            self._end_registration()
            if stack is not None and number < len(stack.rows):
                self.select(thread, stack, number)

    def withdraw(self) -> None:
        self._end_registration()
        if threading.get_ident() == self._command_thread:
            # It may still be printing the very frames that are about to be dropped.
            await_events(self._debugger)
        if self._bridges is not None:
            self._bridges.unload()
        trees.forget_texts()
        self._bridges, self._stacks, self._chosen = None, {}, {}

    def selected_number(self, thread: lldb.SBThread) -> int:
        """Among the thread's rows, if it has any."""
        tid, index = thread.GetThreadID(), int(thread.GetSelectedFrame().GetFrameID())
        stack = self.stack(thread)
        if tid in self._chosen:
            return self._chosen[tid]
        if stack is None or tid in self._provided or index == 0:
            return index
        return next((at for at, row in enumerate(stack.rows) if row.own and row.own_index == index), 0)

    def select(self, thread: lldb.SBThread, stack: Stack, number: int) -> None:
        self._chosen.pop(stack.tid, None)
        if stack.tid in self._provided:
            thread.SetSelectedFrame(number)
            return
        thread.SetSelectedFrame(stack.rows[number].own_index)
        if stack.rows[number].own is None:
            self._chosen[stack.tid] = number

    def _build(self, depths: dict[int, int]) -> None:
        self.withdraw()
        stacks = {}
        for tid, depth in depths.items():
            check_interrupt(self._debugger)
            if (thread := self.session.target.thread(tid)) is not None:
                stacks[tid] = Stack(self.session, thread, depth)
        mixed = [stack for stack in stacks.values() if stack.mixed]
        settings = self.settings()
        self._values = Values(self.target, self.session.target.arch, settings.limits)
        self._bridges = Bridges(self.target, self.session)
        for stack in mixed:
            self._bridges.add(stack.hops)
        try:
            self._bridges.load(settings, None if host.IS_COMMAND_LINE else self._values)
        except TargetError as error:
            # The native frames beyond still show, by name.
            self.session.target.report(str(error))
        for stack in mixed:
            check_interrupt(self._debugger)
            stack.merge(self.process.GetThreadByID(stack.tid), self._bridges)
        self._stacks = stacks

    def _provide(self, tids: set[int]) -> None:
        stacks = [
            stack for tid, stack in self._stacks.items() if stack.mixed and tid in tids | self._provided
        ]
        if not stacks:
            return
        from mixbt.adapters.lldb.provided_frames import ProvidedFrames
        from mixbt.adapters.lldb.provider import Registration

        assert self._bridges is not None
        assert self._values is not None
        self._end_registration()
        frames = ProvidedFrames(
            self.target, self.session, self._bridges, self.settings(), self._values, self.refresh_memory
        )
        self._registration = Registration(self.process, frames, stacks, self._command_thread)
        self._provided = {stack.tid for stack in stacks}

    def _end_registration(self) -> None:
        if self._registration is not None:
            registration, self._registration, self._provided = self._registration, None, set()
            registration.end()

    def _selection(self, thread: lldb.SBThread, number: int) -> _Selection:
        frame = thread.GetSelectedFrame()
        is_row = thread.GetThreadID() in self._chosen or (host.HAS_PROVIDERS and frame.IsSynthetic())
        return number if is_row or number == 0 else _identity(frame)

    def _restore(self, thread: lldb.SBThread, selection: _Selection) -> None:
        stack = self.stack(thread)
        if isinstance(selection, int):
            if stack is not None and selection < len(stack.rows):
                self.select(thread, stack, selection)
        elif stack is None:
            found = (frame for frame in thread if _identity(frame) == selection)
            thread.SetSelectedFrame(next((frame.GetFrameID() for frame in found), 0))
        else:
            rows = (at for at, row in enumerate(stack.rows) if row.own and _identity(row.own) == selection)
            self.select(thread, stack, next(rows, 0))


def _identity(frame: lldb.SBFrame) -> _Selection:
    return frame.GetPC(), frame.GetSP(), frame.GetCFA(), frame.GetFunctionName()
