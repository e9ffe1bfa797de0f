"""Ties threads, frames and values to the stop of the target at which they were found."""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn

from mixbt.model.errors import TargetError
from mixbt.walk.session import Session

SessionGetter = Callable[[], Session]
"""Returns the session of a target that is stopped now. It raises TargetError if there is none."""


class StaleError(Exception):
    """A thread, frame or value was asked to read the target after its stop had ended.

    This is a mistake of the script and not bad data, so it is no TargetError, which callers often drop.
    """


class ReadsTarget:
    """A base for what reads the target on demand, and so means nothing in another process."""

    __slots__ = ()

    def __copy__(self) -> object:
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            f"this {type(self).__name__} reads the target, so it cannot be pickled or copied deeply; "
            "keep the names, numbers or text that you need from it"
        )


class Stop:
    """One period in which the target does not change."""

    __slots__ = ("_get_session", "_number", "session")

    def __init__(self, get_session: SessionGetter) -> None:
        self._get_session = get_session
        self.session = get_session()
        self._number = self.session.stop_number

    @property
    def is_over(self) -> bool:
        try:
            session = self._get_session()
        except TargetError:
            return True
        return session is not self.session or session.stop_number != self._number

    def is_same(self, other: Stop) -> bool:
        return self.session is other.session and self._number == other._number

    def check(self, what: str) -> None:
        """Raises StaleError if the stop is over. `what` names the thing that was used."""
        if self.is_over:
            raise StaleError(
                f"this {what} is from an earlier stop: the target has since run on, changed or been closed; "
                "read it inside the `with` block, or get it again from threads()"
            )
