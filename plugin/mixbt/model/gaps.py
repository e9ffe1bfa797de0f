"""Notes on what a stack leaves out, with the cause and the remedy."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple

from mixbt.model.errors import TargetError


class GapKind(Enum):
    """What the walk did about a gap."""

    STOPPED = "backtrace stopped"
    """It ended here, so the outer frames are missing."""
    SKIPPED = "frames skipped"
    """It went on from the next frame that a runtime has recorded."""
    NOTE = "note"
    """It went on as usual, but something of the frames nearby is missing or uncertain."""


class Note(NamedTuple):
    """What is missing or uncertain, and what the user can do about it. The walk makes a Gap of it."""

    cause: str
    remedy: str | None = None

    @classmethod
    def of(cls, error: TargetError, context: str = "") -> Note:
        """The note on an error. Any `context` comes first, and says what is missing because of it."""
        return cls(f"{context}: {error.cause}" if context else error.cause, error.remedy)

    def __str__(self) -> str:
        return f"{self.cause}; {self.remedy}" if self.remedy else self.cause


class Gap(NamedTuple):
    """What is missing at one place in a stack. `str()` gives the line that reports print."""

    kind: GapKind
    cause: str
    remedy: str | None = None
    earlier: Gap | None = None
    """A note that a runtime has made on the same frame."""

    def __str__(self) -> str:
        text = self.cause if self.kind is GapKind.NOTE else f"{self.kind.value}: {self.cause}"
        return "; ".join(str(part) for part in (self.earlier, text, self.remedy) if part)
