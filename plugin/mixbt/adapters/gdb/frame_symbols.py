"""Makes GDB's own `frame`, `up`, `list`, `info locals` and `print` work in managed frames.

These ignore frame filters and know only symbols. So before one of them runs, the thread's managed frames get
a symbol file in which each is a function, with its line, and its variables as constants. A symbol belongs to
an address; where frames share one, as in an interpreter, each gets a pc of its own by a tag in the top bits.
"""

import os
from collections import Counter
from itertools import count
from tempfile import TemporaryDirectory

import gdb

from mixbt.adapters.gdb.inferiors import Inferiors
from mixbt.adapters.gdb.output import capture, for_gdb, write_line
from mixbt.adapters.gdb.trail import Trail
from mixbt.formats.writers.symbol_file import Function, symbol_file
from mixbt.model.frames import ManagedFrame
from mixbt.render.frames import describe, numbered, title
from mixbt.render.text import printable
from mixbt.render.values import read_variables

_REACH = 200
"""How many frames on each side of the selected one get symbols at a time."""
_ADDRESS_BITS = 48
_TAGS = range(0x8000, 0xFF00)


class FrameSymbols:
    def __init__(self, inferiors: Inferiors) -> None:
        self._inferiors = inferiors
        self._folder: TemporaryDirectory[str] | None = None
        self._serial = count()
        self._files: list[str] = []
        self._trail: Trail | None = None
        self._reach = range(0)
        self._named: set[int] = set()
        self._hit: list[gdb.Breakpoint] = []

    def provide(self) -> None:
        """For the frames around the selected one."""
        level = gdb.selected_frame().level()
        trail = self._inferiors.trail()
        if trail is None or (trail is self._trail and level in self._reach):
            return
        claim = trail.claims.get(level)
        if not (claim and claim.managed) and self._would_disturb_breakpoints():
            return
        had_files = self._remove_files()
        self._trail, self._reach = trail, range(max(level - _REACH, 0), level + _REACH)
        trail.restore_labels()
        gdb.invalidate_cached_frames()
        functions = self._functions(trail)
        if functions:
            self._add_file(symbol_file(self._inferiors.selected().registers.arch, functions))
        _select(level)
        if had_files or level in self._named:
            # Showing a frame is what tells `list` where to start.
            capture("frame")

    def show_if_unnamed(self) -> None:
        """After a command that has shown the selected frame, in case that one had no symbol."""
        frame = gdb.selected_frame()
        level, claim = frame.level(), self._inferiors.claim_of(frame)
        if (
            claim is None
            or claim.managed is None
            or (self._inferiors.trail() is self._trail and level in self._named)
        ):
            return
        self.provide()
        if level in self._named:
            gdb.execute("frame")
        else:
            write_line(numbered(level, describe(claim.managed.site, claim.managed.pc)))

    def on_stop(self, event: gdb.StopEvent) -> None:
        self.withdraw()
        self._hit = list(event.breakpoints) if isinstance(event, gdb.BreakpointEvent) else []

    def withdraw(self) -> None:
        """GDB is about to act on frames' pcs, or the symbols are out of date."""
        if self._trail is None:
            return
        level = gdb.selected_frame().level() if self._inferiors.trail() else 0
        self._trail.restore_labels()
        self._trail = None
        self._remove_files()
        gdb.invalidate_cached_frames()
        if level:
            _select(level)

    def _would_disturb_breakpoints(self) -> bool:
        """A new symbol file sets them anew: `*$pc` moves, and one with several places draws warnings."""
        return any("$" in (point.location or "") for point in gdb.breakpoints()) or any(
            point.is_valid() and len(point.locations) > 1 for point in self._hit
        )

    def _functions(self, trail: Trail) -> list[Function]:
        addresses: dict[int, int] = {}
        frame: gdb.Frame | None = gdb.newest_frame()
        while frame is not None and frame.level() < self._reach.stop + _REACH:
            claim = trail.claims.get(frame.level())
            if claim is not None and claim.managed is not None:
                # GDB looks a return address up one byte earlier.
                addresses[frame.level()] = frame.pc() - (not (claim.machine and claim.machine.interrupted))
            frame = frame.older()
        uses = Counter(addresses.values())
        # A symbol at a true address has to be removed again; and a breakpoint must never land on one.
        true_addresses = _can_remove_files() and not gdb.parameter("breakpoint always-inserted")
        target = self._inferiors.selected().session.target
        self._named = set()
        functions = []
        for level, true_address in addresses.items():
            managed, address = trail.claims[level].managed, true_address
            if managed is None or level not in self._reach:
                continue
            if not true_addresses or uses[address] > 1 or target.module_at(address):
                tag = _TAGS[next(self._serial) % len(_TAGS)]
                address = (tag << _ADDRESS_BITS | (managed.pc or address + 1) % (1 << _ADDRESS_BITS)) - 1
                if not trail.relabel(level, address + 1):
                    continue
            self._named.add(level)
            functions.append(self._function(managed, address))
        return functions

    def _function(self, frame: ManagedFrame, address: int) -> Function:
        site, constant = frame.site, self._inferiors.printer.constant
        folder, file = os.path.split(printable((site.source_path or site.file or "").replace("\\", "/")))
        return Function(
            for_gdb(title(site)),
            address,
            1,
            file if site.line else None,
            site.line,
            folder,
            [constant(variable) for variable in read_variables(frame.arguments)],
            [constant(variable) for variable in read_variables(frame.local_variables)],
        )

    def _add_file(self, contents: bytes) -> None:
        self._folder = self._folder or TemporaryDirectory(prefix="mixbt-")
        path = os.path.join(self._folder.name, f"frames-{next(self._serial)}")
        with open(path, "wb") as file:
            file.write(contents)
        with self._inferiors.changing_own_files():
            capture(f'with confirm off -- add-symbol-file -readnow "{path}"')
        self._files.append(path)

    def _remove_files(self) -> bool:
        if not self._files or not _can_remove_files():
            return False
        loaded = {objfile.username for objfile in gdb.objfiles()}
        with self._inferiors.changing_own_files():
            for path in self._files:
                if path in loaded:
                    capture(f'with confirm off -- remove-symbol-file "{path}"')
                os.unlink(path)
        self._files.clear()
        return True


def untagged(pc: int) -> int:
    return pc % (1 << _ADDRESS_BITS) if pc >> _ADDRESS_BITS in _TAGS else pc


def _select(level: int) -> None:
    """Not with `select-frame`, whose hook would provide the symbols again."""
    frame = gdb.newest_frame()
    for _ in range(level):
        frame = frame.older() or frame
    frame.select()


def _can_remove_files() -> bool:
    """Removing a symbol file deletes all of the user's `display` expressions."""
    return "Num Enb" not in capture("info display")
