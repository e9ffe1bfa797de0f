"""The C++ interpreter's own stack, in pieces: one for each call from C++."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from mixbt.model.errors import TargetError
from mixbt.model.gaps import Note
from mixbt.runtimes.ark.layout.frame_types import INTERPRETER_ENTRY, Role
from mixbt.runtimes.ark.stack.frames import ArkFrame
from mixbt.runtimes.ark.stack.naming import Start, named_frames
from mixbt.runtimes.ark.vm import Vm


class Piece(NamedTuple):
    frames: list[ArkFrame]
    note: Note | None = None
    """Why the side stack ends here."""

    @property
    def has_bytecode(self) -> bool:
        """Whether an interpreter loop runs it. If not, it is a native function that C++ called."""
        return self.note is not None or any(frame.site.kind != "builtin" for frame in self.frames)


def _pieces(vm: Vm, start: Start) -> Iterator[Piece]:
    frames: list[ArkFrame] = []
    try:
        for frame in named_frames(vm, start):
            kind = frame.activation.type
            if not frame.site.internal:
                frames.append(frame)
            # A resumed generator has a frame with no function under it, and no entry frame.
            elif frames and (kind.wide is INTERPRETER_ENTRY or kind.role is Role.INTERPRETED):
                yield Piece(frames)
                frames = []
    except TargetError as error:
        yield Piece(frames, Note.of(error, "JS frames are missing after these"))
    else:
        if frames:
            yield Piece(frames)


class SideStack:
    """The pieces of the side stack that a walk has not yet taken, innermost first."""

    def __init__(self, vm: Vm, start: Start | None) -> None:
        self._unread = _pieces(vm, start) if start else iter(())
        self._ahead: list[Piece] = []

    def peek(self, index: int = 0) -> Piece | None:
        while len(self._ahead) <= index:
            piece = next(self._unread, None)
            if piece is None:
                return None
            self._ahead.append(piece)
        return self._ahead[index]

    def next_with_bytecode(self, index: int = 0) -> int | None:
        while piece := self.peek(index):
            if piece.has_bytecode:
                return index
            index += 1
        return None

    def count_with_bytecode(self) -> int | None:
        """How many pieces an interpreter loop runs. None if the chain breaks off."""
        self._ahead += self._unread
        if self._ahead and self._ahead[-1].note:
            return None
        return sum(piece.has_bytecode for piece in self._ahead)

    def take(self, count: int | None = None) -> Piece:
        """The next so many pieces, or all, as one."""
        if count is None:
            self._ahead += self._unread
        taken = self._ahead[:count]
        del self._ahead[:count]
        return Piece([frame for piece in taken for frame in piece.frames], taken[-1].note if taken else None)
