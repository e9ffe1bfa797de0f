"""Frames: those of the machine, and the managed ones that they stand for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from mixbt.model.arch import Registers
from mixbt.model.values import Object, Slot, Variable

MAX_FRAMES = 2_000_000
"""No walk goes deeper. An overflow of an 8 MiB stack has at most about 520,000 frames."""

NATIVE = "native"
"""The runtime of all frames that are not managed, and the kind of most of them."""
SIGNAL = "signal"
"""The kind of the native frame to which a signal handler returns."""
STUB = "stub"
"""The kind of a runtime's own generated code, which belongs to no method."""


class MachineFrame:
    """One activation as the processor and the native unwinder see it."""

    __slots__ = ("interrupted", "pc", "registers", "sp")

    def __init__(self, pc: int, sp: int, registers: Registers, interrupted: bool = False) -> None:
        self.pc = pc
        self.sp = sp
        # A debugger may read these on first use, which must then be within the step that got the frame.
        self.registers = registers
        # The innermost frame, or one under a signal handler: pc is not a return address.
        self.interrupted = interrupted

    @property
    def lookup_pc(self) -> int:
        """An address inside the current instruction. A return address may lie past its function's end."""
        return self.pc if self.interrupted else self.pc - 1


class SourceRecord(NamedTuple):
    """What a build recorded of one source file. Sites compare equal only if they share one."""

    algorithm: str | None = None
    """The checksum's, by its name in hashlib: "sha1" or "sha256"."""
    checksum: bytes = b""
    read_embedded: Callable[[], bytes | None] | None = None
    """Returns the file's bytes, unpacked, if the build holds them. It may raise TargetError."""
    line_table: tuple[tuple[int, int], ...] = ()
    """Where there is no checksum: the bytecode indexes and lines of the site's method."""


class Site(NamedTuple):
    """A place in a program, managed or native. It says nothing of any one activation, so it can be cached."""

    runtime: str
    kind: str
    """The runtime's word for the frame: "jit", "interpreted", "inlined", "builtin", STUB and so on."""
    function: str
    """As the runtime's own traces spell it."""
    file: str | None = None
    """As the runtime's own traces spell it, less any build directory."""
    line: int | None = None
    column: int | None = None
    offset: str | None = None
    """The IL or bytecode offset, spelled `IL_001a` or `bci_12`. It shows where there is no line."""
    module: str | None = None
    source_path: str | None = None
    """The best path for finding the source: absolute, or relative to a source root (`java/util/Map.java`)."""
    internal: bool = False
    """The runtime's bookkeeping (entry, leave, call-in), which only its own `*-frames` command shows."""
    uncertain: str | None = None
    """Why the line or the inlined methods are left out. It shows as a note under the frame."""
    source_record: SourceRecord | None = None
    module_base: int | None = None
    """For native code, what the loader has added to the addresses in the module's file."""
    address: int | None = None
    """For native code, the address that was looked up. In a caller it is one less than the frame's pc."""

    @property
    def module_name(self) -> str | None:
        """The module, less its folder."""
        return self.module and self.module.rpartition("/")[2]


class ManagedFrame:
    """One activation of a managed method. A runtime subclasses it to read what the frame holds.

    It is valid until the target resumes. Its methods may raise TargetError.
    """

    __slots__ = ("fp", "pc", "site", "sp")

    is_script = False
    """Whether its language is one like Python and JS, in which `7 / 2` is 3.5."""

    def __init__(self, site: Site, pc: int | None, sp: int | None, fp: int | None = None) -> None:
        self.site = site
        self.pc = pc
        self.sp = sp
        self.fp = fp

    def arguments(self) -> Sequence[Variable]:
        """The arguments, `this` first. Every `bt` calls this for every frame, so it must be quick."""
        return ()

    def local_variables(self) -> Sequence[Variable]:
        """The local variables that are in scope."""
        return ()

    def namespaces(self) -> Sequence[Object]:
        """Objects whose fields the function can name like variables, such as its globals. Nearest first."""
        return ()

    def slots(self) -> Sequence[Slot]:
        """Every word of the frame, labelled, by rising address."""
        return ()

    def roots(self) -> Sequence[Slot]:
        """The GC references that the frame holds."""
        return ()
