"""Gives the selected managed frame a symbol, since GDB's commands other than `bt` know only symbols.

The frame becomes a function in a generated file, with its line, and its variables as constants. No breakpoint
can find that function. It lies at the frame's true address. A symbol belongs to an address, so other frames
that share it are given another pc for the time, with a tag in its top bits. The selected frame is tagged only
where its true address cannot have a symbol of ours, as when `frame apply` has given it to another frame.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import cache
from itertools import count
from typing import NamedTuple

import gdb

from mixbt.adapters.gdb.claims import NOWHERE
from mixbt.adapters.gdb.false_points import FalsePoints
from mixbt.adapters.gdb.host import IS_MI, is_core, when_idle
from mixbt.adapters.gdb.inferiors import Inferiors
from mixbt.adapters.gdb.list_place import current_place, restore_place
from mixbt.adapters.gdb.output import capture, for_gdb
from mixbt.adapters.gdb.quiet_commands import ask, select_frame, selection_kept
from mixbt.adapters.gdb.sources import source_for_symbol
from mixbt.adapters.gdb.symbol_files import SymbolFiles
from mixbt.adapters.gdb.tags import no_code, tagged
from mixbt.adapters.gdb.trail import Trail
from mixbt.formats.writers.frame_scopes import Constant, Scope, frame_scopes
from mixbt.model.frames import ManagedFrame
from mixbt.model.values import Variable
from mixbt.render.frames import title
from mixbt.render.values import read_variables

_REACH = 200
"""How many frames on each side of the selected one are kept from sharing its symbol."""


class _Frame(NamedTuple):
    managed: ManagedFrame
    pc: int
    sp: int
    addresses: range
    """Those that a symbol at its true address covers. GDB looks the frame up at the last."""


class FrameSymbols:
    def __init__(self, inferiors: Inferiors) -> None:
        self.obstacle = ""
        """Why the selected frame has no symbol, after `provide` has failed."""
        self._inferiors = inferiors
        self._files = SymbolFiles(inferiors)
        self._serial = count()
        self._trail: Trail | None = None
        self._named: dict[int, Scope] = {}
        """The frames of that trail that have a symbol, by level."""
        self._labels: dict[int, int] = {}
        """The tagged pcs, by level."""
        self._labelled = False
        self._at_true_address = False
        self._around = range(0)
        """The levels that have symbols while `frame apply` runs."""
        self._applying = False
        self._list_is_placed = False
        self._borrowed: tuple[int, int] | None = None
        """The level of a frame whose symbol is for its caller's place, and the tagged pc of that symbol."""
        self._false_points = FalsePoints(inferiors)
        gdb.events.cont.connect(lambda _: inferiors.guarded(self._on_resume))
        gdb.events.breakpoint_created.connect(self._on_breakpoint)

    def provide(self, *, true_address: bool = not IS_MI) -> bool:
        """Gives the selected frame a symbol if it is a managed one, and tells whether it has one now.

        Under MI the selection changes unseen, so only a frame that cannot be tagged is at its true address.
        """
        self._false_points.undo()
        self.give_back()
        level = gdb.selected_frame().level()
        managed, trail = self._inferiors.selected_managed(), self._inferiors.trail()
        if self._applying and trail is not None:
            if managed is not None and (trail is not self._trail or level not in self._around):
                self.provide_around(max(level, _REACH))
            self._label()
            return level in self._named
        if managed is None or trail is None:
            self.withdraw()
            return False
        if trail is self._trail and self._borrowed is not None and self._borrowed[0] == level:
            return False
        if self._is_current(trail, level, managed, true_address):
            self._label()
            return True
        self.withdraw()
        self._load(range(level, level + 1), true_address=true_address)
        self._list_is_placed = False
        return level in self._named

    def borrow_caller(self) -> bool:
        """Selects a stand-in for a managed frame that `provide` has failed on, until `give_back`.

        The innermost frame's pc cannot be tagged, and may be that of the C function that runs the frame.
        But its caller's pc is our answer. So for one command the caller becomes a copy that has the symbol.
        """
        level = gdb.selected_frame().level()
        managed, trail = self._inferiors.selected_managed(), self._inferiors.trail()
        if managed is None or trail is None or self._applying or self._files.obstacle():
            return False
        if self._borrowed is None:
            arch = self._inferiors.selected().registers.arch
            label = tagged(arch, managed.pc or gdb.selected_frame().pc(), next(self._serial))
            scope = self._scope(managed, source_for_symbol(managed.site), range(label - 1, label), None)
            self._files.add(frame_scopes(arch, [scope], no_code(arch)))
            self._trail, self._borrowed, self._list_is_placed = trail, (level, label), False
        trail.lend_caller(*self._borrowed)
        self._inferiors.printer.has_tags = True
        self._unwind_again(level + 1)
        return True

    def give_back(self) -> None:
        if self._borrowed is not None and self._trail is not None and self._trail.take_back_caller():
            self._inferiors.printer.has_tags = False
            self._unwind_again(self._borrowed[0])

    def place_list(self) -> None:
        """Tells `list` where to start in a frame that has a symbol, which only showing the frame does."""
        if not self._list_is_placed:
            self._list_is_placed = True
            ask(f"frame level {gdb.selected_frame().level()}")

    def provide_around(self, reach: int) -> None:
        """Gives a symbol to every managed frame up to `reach` frames beyond the selected one."""
        self.withdraw()
        self._around = range(gdb.selected_frame().level() + reach)
        self._load(self._around, true_address=not IS_MI)

    def provide_for_editor(self, thread: gdb.InferiorThread, level: int | None = None) -> None:
        """Gives symbols to a thread's frames, since MI's commands for one frame run no hook and no filter.

        `level` is that of a managed frame whose variables the editor has asked for.
        """
        if not thread.is_valid() or not thread.is_stopped() or not self._inferiors.active:
            return
        with selection_kept():
            thread.switch()
            if not self._inferiors.is_mixed() or self._inferiors.running:
                return
            is_known = self._inferiors.trail() is self._trail
            if level == 0:
                select_frame(0)
                self.provide()
            elif not is_known or (level or 0) not in self._around:
                self.withdraw()
                self._around = range((level or 0) + _REACH)
                self._load(self._around, true_address=False, unasked=True)

    def keep_around(self) -> None:
        """Keeps those symbols whichever frame is selected, until `end_around`."""
        self._applying = True

    def end_around(self) -> None:
        self._applying = False
        self.withdraw()

    def is_tagged(self) -> bool:
        """Whether the selected frame's pc is not its true one."""
        return self._labelled and gdb.selected_frame().level() in self._labels

    def untag(self) -> None:
        """Gives all frames their true pcs back."""
        if not self._labelled or self._trail is None:
            return
        self._labelled = self._inferiors.printer.has_tags = False
        self._trail.restore_labels()
        self._unwind_again()

    def withdraw(self) -> None:
        self._around = range(0)
        if self._trail is None:
            return
        self._false_points.undo()
        self.give_back()
        self.untag()
        level = self._selected_level()
        self._trail, self._named, self._labels, self._borrowed = None, {}, {}, None
        must_go, self._at_true_address = self._at_true_address, False
        place = current_place()
        removed = self._files.remove(even_so=must_go)
        self._unwind_again(level)
        if removed:
            restore_place(place, level)

    def _is_current(self, trail: Trail, level: int, managed: ManagedFrame, true_address: bool) -> bool:
        if trail is not self._trail or level not in self._named or (self._around and not IS_MI):
            return False
        if self._at_true_address and (self._files.obstacle_to_removal() or (level and not true_address)):
            return False
        return self._named[level].source == source_for_symbol(managed.site)

    def _load(self, wanted: range, *, true_address: bool, unasked: bool = False) -> None:
        """Gives symbols to the managed frames at these levels.

        Those that come `unasked` must be harmless. So none is at a true address, which other threads share.
        And a live C frame keeps its caller's pc, since `-exec-return` and `-break-watch` run no hook.
        """
        selected, trail = gdb.selected_frame().level(), self._inferiors.trail()
        self.obstacle = self._files.obstacle() or ""
        if self.obstacle or trail is None:
            return
        frames = _managed_frames(trail, range(wanted.start - _REACH, wanted.stop + _REACH))
        if unasked and not is_core():
            callees = {level + 1 for level, claim in trail.claims.items() if claim.managed}
            frames = {level: frame for level, frame in frames.items() if level in callees}
        true_levels = set() if unasked else self._true_levels(frames, wanted, trail, true_address)
        covered = {address for level in true_levels for address in frames[level].addresses}
        arch = self._inferiors.selected().registers.arch
        named, labels, source_of = {}, {}, cache(source_for_symbol)
        for level, frame in frames.items():
            if level in true_levels:
                named[level] = self._scope(
                    frame.managed, source_of(frame.managed.site), frame.addresses, frame.sp
                )
            elif (level in wanted or frame.addresses[-1] in covered) and trail.can_relabel(level):
                labels[level] = label = tagged(arch, frame.managed.pc or frame.pc, next(self._serial))
                if level in wanted:
                    named[level] = self._scope(
                        frame.managed, source_of(frame.managed.site), range(label - 1, label), None
                    )
        if not named:
            return
        self._files.add(frame_scopes(arch, list(named.values()), no_code(arch)))
        self._trail, self._named, self._labels, self._at_true_address = trail, named, labels, bool(covered)
        self._unwind_again(selected)
        self._label()

    def _true_levels(
        self, frames: dict[int, _Frame], wanted: range, trail: Trail, preferred: bool
    ) -> set[int]:
        """The wanted frames that get symbols at their true addresses. The innermost has first pick."""
        self.obstacle = self._files.obstacle_to_removal() or ""
        if self.obstacle:
            return set()
        self.obstacle = "GDB knows this frame by the C function that runs it"
        target = self._inferiors.selected().session.target
        levels: set[int] = set()
        taken: set[int] = set()
        for level, frame in frames.items():
            if level not in wanted or (not preferred and trail.can_relabel(level)):
                continue
            if frame.pc != NOWHERE and not target.module_at(frame.pc) and taken.isdisjoint(frame.addresses):
                levels.add(level)
                taken.update(frame.addresses)
        return levels

    def _scope(self, frame: ManagedFrame, source: tuple[str, str], addresses: range, sp: int | None) -> Scope:
        positions = count()

        def constants(read: Callable[[], Sequence[Variable]]) -> list[Constant]:
            return [self._inferiors.printer.constant(each, next(positions)) for each in read_variables(read)]

        return Scope(
            for_gdb(title(frame.site)),
            addresses,
            source,
            frame.site.line,
            sp,
            constants(frame.arguments),
            constants(frame.local_variables),
        )

    def _label(self) -> None:
        if self._labelled or not self._labels or self._trail is None:
            return
        for level, pc in self._labels.items():
            self._trail.relabel(level, pc)
        self._labelled = self._inferiors.printer.has_tags = True
        self._unwind_again()

    def _selected_level(self) -> int:
        thread = gdb.selected_thread()
        return gdb.selected_frame().level() if thread is not None and thread.is_stopped() else 0

    def _unwind_again(self, level: int | None = None) -> None:
        level = self._selected_level() if level is None else level
        gdb.invalidate_cached_frames()
        if level:
            select_frame(level)

    def _on_resume(self) -> None:
        """A `finish` that an editor has begun holds on to the function, so that must stay until the stop."""
        self._applying = False
        self._false_points.undo()
        if self._trail is not None and not re.search(
            r"^\S+ +finish ", capture("maint info breakpoints"), re.M
        ):
            self.withdraw()

    def _on_breakpoint(self, _point: gdb.Breakpoint) -> None:
        if self._trail is None:
            return
        # An editor's commands run no hook, so this is the only chance to look at the new breakpoint.
        when_idle(lambda: self._inferiors.guarded(self._review))

    def _review(self) -> None:
        self._false_points.undo()
        if self._at_true_address and self._files.obstacle_to_removal():
            self.withdraw()


def _managed_frames(trail: Trail, levels: range) -> dict[int, _Frame]:
    found = {}
    frame: gdb.Frame | None = gdb.newest_frame()
    while frame is not None and (level := frame.level()) < levels.stop:
        claim = trail.claims.get(level)
        if claim is not None and claim.managed is not None and level in levels:
            # GDB looks a return address up one byte earlier. It prints the address of an interrupted frame
            # only if its line starts before that address.
            pc, is_interrupted = frame.pc(), claim.machine is not None and claim.machine.interrupted
            found[level] = _Frame(
                claim.managed, pc, int(frame.read_register("sp")), range(pc - 1, pc + is_interrupted)
            )
        frame = frame.older()
    return found
