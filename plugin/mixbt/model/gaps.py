"""Notes on what a stack leaves out, with the cause and the remedy."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple


class GapKind(Enum):
    """What the walk did about a gap."""

    STOPPED = "backtrace stopped"
    """It ended here, so the outer frames are missing."""
    SKIPPED = "frames skipped"
    """It went on from the next frame that a runtime has recorded."""
    NOTE = "note"
    """It went on as usual, but something of the frames nearby is missing or uncertain."""


class Gap(NamedTuple):
    """What is missing at one place in a stack. `str()` gives the line that reports print."""

    kind: GapKind
    cause: str
    remedy: str | None = None
    earlier: Gap | None = None
    """A note that a runtime has made on the same frame."""

    @classmethod
    def from_message(cls, message: str, kind: GapKind = GapKind.NOTE) -> Gap:
        """The gap that a message describes. All our messages have the form "CAUSE" or "CAUSE; REMEDY"."""
        cause, separator, remedy = message.rpartition("; ")
        return cls(kind, cause, remedy) if separator else cls(kind, message)

    def __str__(self) -> str:
        text = self.cause if self.kind is GapKind.NOTE else f"{self.kind.value}: {self.cause}"
        return "; ".join(str(part) for part in (self.earlier, text, self.remedy) if part)
