"""What a front end can be pointed at."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple


class Core(NamedTuple):
    path: Path
    exe: Path | None = None
    sysroot: Path | None = None
    # A code-free ELF file with names and unwind rules for absent binaries. LLDB cannot take it as `exe`.
    standin: Path | None = None
    # What the program had printed when the core was made.
    output: str = ""


class Attach(NamedTuple):
    pid: int
    output: str = ""


class Launch(NamedTuple):
    """A program that runs until a signal stops it, other than those in `passed_signals` ("SIG34")."""

    argv: Sequence[str | Path]
    env: Mapping[str, str] = {}
    passed_signals: Sequence[str] = ()


class Remote(NamedTuple):
    """A stopped process behind gdbserver, lldb-server or qemu, at "127.0.0.1:PORT"."""

    address: str
    exe: Path | None = None
    sysroot: Path | None = None
    output: str = ""
