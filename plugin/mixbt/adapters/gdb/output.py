"""Text on its way into GDB."""

import gdb


def for_gdb(text: str) -> str:
    """GDB refuses what its character set cannot hold, which under LANG=C is all but ASCII."""
    if text.isascii():
        return text
    charset = gdb.host_charset()
    return text.encode(charset, "backslashreplace").decode(charset)


def write_line(line: str, stream: int = gdb.STDOUT) -> None:
    gdb.write(for_gdb(line) + "\n", stream)


def capture(command: str) -> str:
    """While the program runs, use only commands that cannot fail: on an error GDB stops waiting for it."""
    return gdb.execute(command, to_string=True) or ""
