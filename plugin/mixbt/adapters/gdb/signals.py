"""Passes the signals that a runtime raises in normal work, and still stops at real faults.

`handle` cannot tell the two apart. A catchpoint can: with its condition false, GDB passes the signal on.
"""

import gdb

from mixbt.adapters.gdb.inferiors import Inferiors
from mixbt.adapters.gdb.output import capture, write_line
from mixbt.model.arch import WORD_MASK
from mixbt.model.errors import TargetError
from mixbt.render.text import diagnostic

_DEFAULT_HANDLING = ["Yes", "Yes", "Yes"]  # Stop, print, pass.
_FUNCTION = "_mixbt_real_fault"


class Signals(gdb.Function):
    """Whether the current signal is one that no managed runtime expects."""

    def __init__(self, inferiors: Inferiors) -> None:
        super().__init__(_FUNCTION)
        self._inferiors = inferiors
        self._catchpoints: dict[str, gdb.Breakpoint] = {}
        self._announced = False

    def watch(self, names: list[str]) -> None:
        """Exactly these from now on, less those that the user has configured."""
        self._catchpoints = {name: point for name, point in self._catchpoints.items() if point.is_valid()}
        for name in self._catchpoints.keys() - names:
            self._catchpoints.pop(name).delete()
        added = [
            name
            for name in names
            if name not in self._catchpoints and _handling(name)[:3] == _DEFAULT_HANDLING
        ]
        if not added:
            return
        # Making a catchpoint sets this, and a script may be about to use it.
        last_breakpoint = gdb.convenience_variable("bpnum")
        for name in added:
            capture(f"catch signal {name}")
            catchpoint = self._catchpoints[name] = max(gdb.breakpoints(), key=lambda point: point.number)
            gdb.execute(f'with language c -- condition {catchpoint.number} ${_FUNCTION}("{name}")')
        gdb.set_convenience_variable("bpnum", last_breakpoint)

    def invoke(self, *arguments: gdb.Value) -> bool:
        name = arguments[0].string()
        stop, show, passed, description = _handling(name)
        if [stop, show, passed] != _DEFAULT_HANDLING:
            return stop == "Yes"
        try:
            if self._expected():
                self._announce()
                return False
        except (TargetError, gdb.error):
            pass
        except Exception as error:
            self._inferiors.complain(error)
        # What GDB would have said; it goes on to name the catchpoint, the thread and the frame.
        write_line(f"\nProgram received signal {name}, {description}.")
        return True

    def _announce(self) -> None:
        if not self._announced:
            self._announced = True
            write_line(
                diagnostic(
                    f"passing the runtime's own {', '.join(self._catchpoints)} silently; real faults still "
                    "stop. `set mixbt-pass-signals off` ends this."
                )
            )

    def _expected(self) -> bool:
        debuggee = self._inferiors.selected()
        debuggee.resumed()
        gdb.invalidate_cached_frames()
        frame = debuggee.registers.thread(gdb.selected_thread(), gdb.newest_frame()).top
        info = gdb.parse_and_eval("$_siginfo")
        # Only a signal from the kernel has an address.
        address = int(info["_sifields"]["_sigfault"]["si_addr"]) & WORD_MASK if info["si_code"] > 0 else None
        number = int(info["si_signo"])
        return any(runtime.expects_signal(number, frame, address) for runtime in debuggee.session.runtimes)


def _handling(name: str) -> list[str]:
    return capture(f"info signals {name}").splitlines()[1].split(maxsplit=4)[1:]
