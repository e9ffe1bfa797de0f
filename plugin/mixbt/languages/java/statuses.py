"""A Java thread's status, in the bits of JVMTI that Thread.threadStatus has too."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from mixbt.languages.java.threads import frame_of
from mixbt.model.errors import TargetError
from mixbt.model.frames import ManagedFrame
from mixbt.model.locks import BLOCKED, RUNNING, TIMED_WAITING, WAITING
from mixbt.model.log import dropping

UNTIMED, TIMED, IN_WAIT, PARKED, ENTERING = 0x10, 0x20, 0x100, 0x200, 0x400

# The states of an unmounted VirtualThread, by the names of its constants.
_UNMOUNTED = {
    "PARKED": PARKED | UNTIMED,
    "TIMED_PARKED": PARKED | TIMED,
    "BLOCKED": ENTERING,
    "WAIT": IN_WAIT | UNTIMED,
    "TIMED_WAIT": IN_WAIT | TIMED,
}


def state_of(status: int) -> str:
    if status & ENTERING:
        return BLOCKED
    if status & TIMED:
        return TIMED_WAITING
    return WAITING if status & UNTIMED else RUNNING


class UnmountedStatuses:
    """What the values of `VirtualThread.state` mean in one release."""

    def __init__(self, constant: Callable[[str], object]) -> None:
        """`constant` reads a static field of VirtualThread, and raises TargetError if there is none."""
        self._by_state: dict[object, int] = {}
        for name, status in _UNMOUNTED.items():
            with dropping(TargetError):
                self._by_state[constant(name)] = status

    def of(self, state: object, frames: Iterable[ManagedFrame]) -> int:
        status = self._by_state.get(state, 0)
        # The first updates of JDK 21 have one state for both kinds of parking.
        if status & PARKED and PARKED | TIMED not in self._by_state.values():
            return PARKED | TIMED if frame_of(frames, "java.lang.VirtualThread.parkNanos") else status
        return status
