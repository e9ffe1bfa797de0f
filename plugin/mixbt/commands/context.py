"""What a command may ask of its front end."""

from __future__ import annotations

from typing import Protocol

from mixbt.model.frames import ManagedFrame
from mixbt.render.values import Limits
from mixbt.walk.session import Session


class Context(Protocol):
    enabled: bool
    """Whether the debugger's own commands show managed frames."""

    @property
    def session(self) -> Session:
        """TargetError if there is no process or core."""

    @property
    def limits(self) -> Limits: ...

    def selected_tid(self) -> int: ...

    def selected_frame(self) -> ManagedFrame | None:
        """None if the selected frame is native."""

    def address(self, expression: str) -> int:
        """TargetError if the expression gives none."""

    def warn(self, message: str) -> None:
        """Writes one diagnostic, apart from the command's results."""
