"""What a command may ask of its front end."""

from __future__ import annotations

from typing import Protocol

from mixbt.api.processes import Process
from mixbt.model.frames import ManagedFrame
from mixbt.render.values import Limits
from mixbt.walk.session import Session


class Context(Protocol):
    """A front end: GDB, LLDB or the shell."""

    enabled: bool
    """Whether the debugger's own commands show managed frames."""

    @property
    def session(self) -> Session:
        """The session of the stopped target, or TargetError. Commands reach it through `process_of`."""

    @property
    def limits(self) -> Limits: ...

    @property
    def colour(self) -> bool:
        """Whether the output goes to a terminal on which the user wants colour."""

    def selected_tid(self) -> int: ...

    def selected_frame(self) -> ManagedFrame | None:
        """The selected managed frame. None if the selected frame is native."""

    def address(self, expression: str) -> int:
        """The address that an expression gives, or TargetError."""

    def warn(self, message: str) -> None:
        """Writes one diagnostic, apart from the command's results."""


def process_of(context: Context) -> Process:
    """The process or core that the front end has selected. TargetError if there is none."""
    _ = context.session
    return Process(lambda: context.session)
