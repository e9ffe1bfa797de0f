"""Passes the signals that a runtime raises in normal work, and still stops at real faults.

`handle` cannot tell the two apart. A catchpoint can: with its condition false, GDB passes the signal on.
But a catchpoint's stop is no signal to an editor or a script. So at a real fault the catchpoint is lifted
and the signal is dropped: the instruction faults again, and GDB reports that as it would with no plugin.
If other threads may fault meanwhile, the catchpoint stops them all, and the faulting one runs again alone.
"""

from __future__ import annotations

import time
from collections.abc import Iterable

import gdb

from mixbt.adapters.common.listings import process_file
from mixbt.adapters.common.notices import passing_notice
from mixbt.adapters.common.signal_policy import (
    FAULTS,
    Dispositions,
    Signal,
    is_musl,
    is_runtimes_own,
    numbers_of,
    read_dispositions,
    signal_name,
)
from mixbt.adapters.gdb.catchpoints import Catchpoints
from mixbt.adapters.gdb.host import IS_MI, is_dap, is_local, when_idle
from mixbt.adapters.gdb.inferiors import Inferiors
from mixbt.adapters.gdb.output import capture, capture_paths, path_of, write_line
from mixbt.adapters.gdb.quiet_commands import ask, hold_breakpoint_commands
from mixbt.adapters.gdb.registers import kernel_id
from mixbt.adapters.gdb.source import current_signal
from mixbt.model.errors import TargetError
from mixbt.model.log import dropped
from mixbt.process.sources.live.tasks import thread_state
from mixbt.render.text import diagnostic
from mixbt.runtimes import RuntimeSigns

_DEFAULT_HANDLING = ["Yes", "Yes", "Yes"]  # Stop, print, pass.
_FUNCTION = "_mixbt_real_fault"
_QUIET_SECONDS = 2.0
"""Another thread that has taken a fault of the runtime's within this time may be about to take the next."""
_TRACING_STOP = "t"


class Signals(gdb.Function):
    """Whether the current signal is one that no managed runtime expects."""

    def __init__(self, inferiors: Inferiors) -> None:
        super().__init__(_FUNCTION)
        self.catchpoints = Catchpoints(f"${_FUNCTION}()")
        self._inferiors = inferiors
        self._numbers: list[int] = []
        self._announced = False
        self._dropped: str | None = None
        """The signal that GDB has been told not to pass."""
        self._unreported: tuple[Signal, str] | None = None
        """A signal at which the catchpoint has stopped the program, with its description."""
        self._faulting_thread: gdb.InferiorThread | None = None
        self._last_passed: dict[int, float] = {}
        """When each thread last took a fault of the runtime's."""
        self._musl_files: list[gdb.Objfile] = []
        self._note_files(gdb.objfiles())
        gdb.events.new_objfile.connect(lambda event: self._note_files([event.new_objfile]))
        gdb.events.cont.connect(lambda _: self.catchpoints.restore())
        gdb.events.inferior_call.connect(lambda _: self.catchpoints.restore())
        gdb.events.exited.connect(lambda _: self.on_stop())

    def watch(self, runtimes: Iterable[RuntimeSigns]) -> None:
        """Passes from now on the signals of exactly these runtimes."""
        musl = any(each.is_valid() and each.progspace == gdb.current_progspace() for each in self._musl_files)
        self._numbers = sorted({number for signs in runtimes for number in numbers_of(signs, musl=musl)})
        self._update()

    def fault_again(self) -> bool:
        """At a catchpoint's stop for a real fault, has the thread repeat the instruction alone.

        GDB shows no stop if the program is resumed just before. It shows the one that comes of that.
        """
        if self._unreported is None or not self._unreported[0].is_fault or not self._can_hold_other_threads():
            return False
        name, self._unreported = signal_name(self._unreported[0].number), None
        self._faulting_thread = gdb.selected_thread()
        self.catchpoints.lift(name)
        # Only an editor waits for a resume in the background.
        background = " &" if IS_MI or is_dap() else ""
        gdb.execute(f"queue-signal 0\nwith scheduler-locking on -- stepi{background}")
        return True

    def on_stop(self) -> None:
        if self._unreported is not None:
            (signal, description), self._unreported = self._unreported, None
            # What GDB would have said; it goes on to name the catchpoint, the thread and the frame.
            write_line(f"\nProgram received signal {signal_name(signal.number)}, {description}.")
        faulting, self._faulting_thread = self._faulting_thread, None
        if faulting is None:
            return
        if gdb.selected_thread() is not None:
            hold_breakpoint_commands()
        self._pass_again()
        self.catchpoints.lift(None)
        if faulting.is_valid() and faulting != gdb.selected_thread():
            write_line(diagnostic(f"thread {faulting.num} has a real fault, and will stop with it next"))

    def invoke(self, *_arguments: gdb.Value) -> bool:
        try:
            signal = current_signal()
        except gdb.error:
            return not _is_ending()
        name = signal_name(signal.number)
        stop, show, passed, description = _handling(name)
        if [stop, show, passed] != _DEFAULT_HANDLING:
            when_idle(self._update)
            if stop == "No":
                return False
        elif self._is_own(signal):
            if signal.is_fault:
                self._last_passed[kernel_id(gdb.selected_thread())] = time.monotonic()
            self._announce(name)
            return False
        if _is_ending():
            return False
        if signal.is_fault and passed == "Yes" and self._other_threads_are_quiet():
            self._faulting_thread, self._dropped = gdb.selected_thread(), name
            capture(f"handle {name} nopass")
            self.catchpoints.lift(name)
            return False
        self._unreported = signal, description
        return True

    def _note_files(self, objfiles: Iterable[gdb.Objfile]) -> None:
        self._musl_files += [each for each in objfiles if is_musl(path_of(each))]

    def _update(self) -> None:
        """Signals that the user has configured are left alone."""
        names = [signal_name(number) for number in self._numbers]
        names = [name for name in names if name == self._dropped or _handling(name)[:3] == _DEFAULT_HANDLING]
        self.catchpoints.want([[n for n in names if n in FAULTS], [n for n in names if n not in FAULTS]])

    def _is_own(self, signal: Signal) -> bool:
        try:
            debuggee = self._inferiors.selected()
            debuggee.resumed()
            with self._inferiors.left_to_gdb():
                frame = debuggee.registers.thread(gdb.selected_thread(), gdb.newest_frame(), named=False).top
            return is_runtimes_own(debuggee.session, signal, frame, _dispositions())
        except (TargetError, gdb.error) as error:
            dropped(error)
            return False
        except Exception as error:
            self._inferiors.complain(error)
            return False

    def _other_threads_are_quiet(self) -> bool:
        thread, since = gdb.selected_thread(), time.monotonic() - _QUIET_SECONDS
        recent = {tid for tid, at in self._last_passed.items() if at > since} - {kernel_id(thread)}
        return not recent and not _another_thread_waits(thread)

    def _can_hold_other_threads(self) -> bool:
        """Whether the other threads can be kept stopped while the faulting one runs again."""
        return not self._inferiors.in_call and not gdb.parameter("non-stop")

    def _pass_again(self) -> None:
        if self._dropped is not None:
            name, self._dropped = self._dropped, None
            ask(f"handle {name} pass")

    def _announce(self, name: str) -> None:
        if not self._announced:
            self._announced = True
            write_line(passing_notice(name, "set mixbt-pass-signals off"))


def _handling(name: str) -> list[str]:
    return capture(f"info signals {name}").splitlines()[1].split(maxsplit=4)[1:]


def _dispositions() -> Dispositions | None:
    """What the process does with each signal. None where the target does not tell, as under qemu."""
    if not is_local():
        # A server that cannot read the file draws a warning, not an error.
        return read_dispositions(capture_paths("info proc status")) if _has_real_pid() else None
    return read_dispositions(process_file(kernel_id(gdb.selected_thread()), "status") or "")


def _has_real_pid() -> bool:
    """GDB makes up the pid 42000 for a server that names none, and refuses `info proc` then."""
    return gdb.selected_inferior().pid != 42000


def _is_ending() -> bool:
    """Whether the thread has been killed since it took the signal, as another one ends the process."""
    pid, tid = gdb.selected_inferior().pid, kernel_id(gdb.selected_thread())
    return is_local() and thread_state(pid, tid) != _TRACING_STOP


def _another_thread_waits(faulting: gdb.InferiorThread) -> bool:
    """Whether the kernel holds an event of another thread that GDB has yet to see."""
    if not is_local() or gdb.parameter("scheduler-locking") == "on":
        return False
    inferior = gdb.selected_inferior()
    others = (thread for thread in inferior.threads() if thread != faulting)
    if gdb.parameter("non-stop"):
        others = (thread for thread in others if thread.is_running())
    return any(thread_state(inferior.pid, kernel_id(thread)) == _TRACING_STOP for thread in others)
