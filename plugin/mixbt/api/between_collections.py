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
_Outcome = Optional[Callable[[], _Result]]
"""What returns the result of a reading, or raises its error. None if a collection was under way."""
Stopper = Callable[[Callable[[], _Outcome[_Result]]], _Outcome[_Result]]
"""Makes a reading see one instant of the process."""

_PATIENCE = 2.0
"""Seconds. A collection that lasts longer may be the very hang that the user asks about."""
_MAX_ATTEMPTS = 50
_POLL_INTERVAL = 0.002


def between_collections(
    session: Session, read: Callable[[], _Result], at_first: Stopper[_Result], later: Stopper[_Result]
) -> _Result:
    """The result of `read`. If the collections do not end, it is called during one.

    `later` must stop the process at once, since the next collection may be only milliseconds away.
    """

    def unless_collecting() -> Callable[[], _Result] | None:
        return None if is_collecting(session) else _outcome(read)

    outcome = at_first(unless_collecting)
    deadline = time.monotonic() + _PATIENCE
    for _ in range(_MAX_ATTEMPTS):
        if outcome or not _wait_for_a_gap(session, deadline):
            break
        outcome = later(unless_collecting)
    outcome = outcome or later(lambda: _outcome(read))
    assert outcome is not None
    return outcome()


def _wait_for_a_gap(session: Session, deadline: float) -> bool:
    while time.monotonic() < deadline:
        time.sleep(_POLL_INTERVAL)
        session.resumed()
        if not is_collecting(session):
            return True
    return False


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


def is_collecting(session: Session) -> bool:
    for runtime in session.runtimes:
        with dropping(TargetError):
            if isinstance(runtime, MovingCollector) and runtime.is_moving_objects():
                return True
    return False
