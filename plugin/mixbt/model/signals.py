"""The target's signals, which have other numbers on macOS and Windows."""

# Linux's include/uapi/asm-generic/signal.h, from 1 on.
_NAMES = (
    *("HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2", "PIPE"),
    *("ALRM", "TERM", "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG", "XCPU", "XFSZ"),
    *("VTALRM", "PROF", "WINCH", "IO", "PWR", "SYS"),
)
_BY_NUMBER = {**dict(enumerate(_NAMES, 1)), 34: "RTMIN", 64: "RTMAX"}


def signal_name(number: int) -> str:
    return f"SIG{_BY_NUMBER[number]}" if number in _BY_NUMBER else f"signal {number}"
