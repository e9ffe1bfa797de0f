"""Decides whether a signal is part of a runtime's normal work, and can be passed to it unseen."""

from __future__ import annotations

import re
from typing import NamedTuple

from mixbt.model.capabilities import Signals
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame
from mixbt.model.log import dropped
from mixbt.runtimes import KNOWN, RuntimeSigns
from mixbt.walk.session import Session

# Linux's numbers, from asm-generic/signal.h. They hold on x86-64 and AArch64.
FAULTS = {"SIGILL": 4, "SIGBUS": 7, "SIGFPE": 8, "SIGSEGV": 11}
_SENT = {"SIGUSR2": 12, "SIGPIPE": 13, "SIGXFSZ": 25, "SIGRTMAX-2": 62}
_NAMES = {number: name for name, number in (FAULTS | _SENT).items() if number < 32}
# Each C library keeps the first real-time signals for itself.
_GLIBC_SIGRTMIN, _MUSL_SIGRTMIN = 34, 35
# These report a memory error some time after the access: BUS_MCEERR_AO and SEGV_MTEAERR.
_LATE_FAULTS = ((FAULTS["SIGBUS"], 5), (FAULTS["SIGSEGV"], 8))
_STATUS_FIELD = re.compile(r"^(\w+):.*?(\w+)[ \t]*$", re.MULTILINE)


class Signal(NamedTuple):
    """The parts of a siginfo that matter here."""

    number: int
    code: int
    address: int
    """`si_addr`, which means something only in a fault."""
    sender: int
    """`si_pid`, which means something only in a signal that was sent."""

    @property
    def is_fault(self) -> bool:
        """Whether the thread's current instruction raised it, and would raise it again."""
        return self.number in FAULTS.values() and self.code > 0 and self[:2] not in _LATE_FAULTS


class Dispositions(NamedTuple):
    """What a process does with each signal. Bit 0 of a mask stands for signal 1."""

    own_pid: int
    """In the process's own PID namespace."""
    caught: int
    ignored: int


def read_dispositions(status: str) -> Dispositions | None:
    """The signal dispositions in the text of /proc/PID/status.

    None if it is not that of a traced process, as under qemu.
    """
    fields = dict(_STATUS_FIELD.findall(status))
    if fields.get("TracerPid", "0") == "0" or not fields.keys() >= {"Tgid", "SigCgt", "SigIgn"}:
        return None
    own_pid = int(fields.get("NStgid", fields["Tgid"]))
    return Dispositions(own_pid, int(fields["SigCgt"], 16), int(fields["SigIgn"], 16))


def signal_name(number: int) -> str:
    """One of the runtimes' signals, as both debuggers spell it."""
    return _NAMES.get(number, f"SIG{number}")


def numbers_of(signs: RuntimeSigns, *, musl: bool) -> list[int]:
    """The signals that a runtime raises in normal work."""
    known = FAULTS | _SENT | {"SIGRTMIN": _MUSL_SIGRTMIN if musl else _GLIBC_SIGRTMIN}
    return [known[name] for name in signs.signals]


def is_musl(path: str) -> bool:
    return path.rpartition("/")[2].startswith(("ld-musl-", "libc.musl-"))


def is_runtimes_own(
    session: Session, signal: Signal, frame: MachineFrame, dispositions: Dispositions | None
) -> bool:
    """Whether a signal taken in `frame` is normal work, and the process is sure to outlive it.

    The kernel resets the handler of a fault that it cannot deliver before a debugger sees the fault. So a
    blocked fault, or one on an exhausted stack, shows here as one with no handler.
    """
    bit = 1 << signal.number - 1
    try:
        if signal.number in FAULTS.values():
            if not signal.is_fault or (dispositions is not None and not dispositions.caught & bit):
                return False
            raisers = (each for each in session.each_runtime() if isinstance(each, Signals))
            return any(each.expects_signal(signal.number, frame, signal.address) for each in raisers)
        if dispositions is not None:
            survives = (dispositions.caught | dispositions.ignored) & bit
            if not survives or signal.code > 0 or signal.sender != dispositions.own_pid:
                return False
        musl = any(is_musl(module.path) for module in session.target.modules)
        names = {runtime.name for runtime in session.runtimes} | session.refusals.keys()
        return any(signal.number in numbers_of(signs, musl=musl) for signs in KNOWN if signs.name in names)
    except TargetError as error:
        dropped(error)
        return False
