"""The target's signals, which have other numbers on macOS and Windows."""

from __future__ import annotations

# Linux's include/uapi/asm-generic/signal.h, from 1 on.
_NAMES = (
    *("HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2", "PIPE"),
    *("ALRM", "TERM", "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG", "XCPU", "XFSZ"),
    *("VTALRM", "PROF", "WINCH", "IO", "PWR", "SYS"),
)
_BY_NUMBER = {**dict(enumerate(_NAMES, 1)), 34: "RTMIN", 64: "RTMAX"}


def signal_name(number: int) -> str:
    return f"SIG{_BY_NUMBER[number]}" if number in _BY_NUMBER else f"signal {number}"


# Linux's include/uapi/asm-generic/siginfo.h, from 1 on.
_CODES = {
    4: ("ILL", "ILLOPC ILLOPN ILLADR ILLTRP PRVOPC PRVREG COPROC BADSTK"),
    5: ("TRAP", "BRKPT TRACE BRANCH HWBKPT"),
    7: ("BUS", "ADRALN ADRERR OBJERR MCEERR_AR MCEERR_AO"),
    8: ("FPE", "INTDIV INTOVF FLTDIV FLTOVF FLTUND FLTRES FLTINV FLTSUB"),
    11: ("SEGV", "MAPERR ACCERR BNDERR PKUERR ACCADI ADIDERR ADIPERR MTEAERR MTESERR CPERR"),
    31: ("SYS", "SECCOMP USER_DISPATCH"),
}
SI_KERNEL = 0x80
SENDING_CODES = {0: "SI_USER", -1: "SI_QUEUE", -6: "SI_TKILL"}


def code_name(number: int, code: int) -> str | None:
    """The name of a signal's `si_code`. None if the signal has no such code."""
    prefix, names = _CODES.get(number, ("", ""))
    own = {index: f"{prefix}_{name}" for index, name in enumerate(names.split(), 1)}
    return {**own, **SENDING_CODES, SI_KERNEL: "SI_KERNEL"}.get(code)
