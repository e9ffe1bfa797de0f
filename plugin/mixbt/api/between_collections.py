"""Reads a live process at an instant when its objects stand still.

While a collector moves objects, their fields and locks cannot be read. A core stays in that state, but a
process leaves it within milliseconds if it is let go.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Optional, TypeVar

from mixbt.model.capabilities import MovingCollector
from mixbt.model.errors import TargetError
from mixbt.model.log import dropping
from mixbt.walk.session import Session

_Result = TypeVar("_Result")
Attempt = Callable[[], Optional[Callable[[], _Result]]]
"""Reads during a stop. It gives None in a collection, or else what returns the result or raises the error."""

_PATIENCE = 2.0
"""Seconds. A collection that lasts longer may be the very hang that the user asks about."""
_MAX_ATTEMPTS = 20
_POLL_INTERVAL = 0.002


def between_collections(
    session: Session,
    read: Callable[[], _Result],
    at_one_instant: Callable[[Attempt[_Result]], Callable[[], _Result] | None],
) -> _Result:
    """The result of `read`. If the collections do not end, it is called during one."""
    deadline = time.monotonic() + _PATIENCE
    attempts = 0

    def attempt() -> Callable[[], _Result] | None:
        can_wait = attempts < _MAX_ATTEMPTS and time.monotonic() < deadline
        return None if can_wait and _is_collecting(session) else _outcome(read)

    while (outcome := at_one_instant(attempt)) is None:
        attempts += 1
        while time.monotonic() < deadline:
            time.sleep(_POLL_INTERVAL)
            session.resumed()
            if not _is_collecting(session):
                break
    return outcome()


def _outcome(read: Callable[[], _Result]) -> Callable[[], _Result]:
    """An error, such as a misspelt name, is an answer too. It needs no longer stop than a result does."""
    try:
        result = read()
    except TargetError as error:
        failure = error

        def fail() -> _Result:
            raise failure

        return fail
    return lambda: result


def _is_collecting(session: Session) -> bool:
    for runtime in session.runtimes:
        with dropping(TargetError):
            if isinstance(runtime, MovingCollector) and runtime.is_moving_objects():
                return True
    return False
