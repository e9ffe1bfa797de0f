"""The log of errors that mixbt handles without telling the user. `MIXBT_DEBUG=1` prints it."""

from __future__ import annotations

import os
import sys
from types import TracebackType

_IS_PRINTED = os.environ.get("MIXBT_DEBUG", "") not in ("", "tracebacks")


def dropped(error: BaseException) -> None:
    """Logs an error that has been caught and goes no further, with where it was caught and raised."""
    caught = raised = error.__traceback__
    if not _IS_PRINTED or caught is None or raised is None:
        return
    while raised.tb_next is not None:
        raised = raised.tb_next
    # The message may hold the target's text, which `ascii` keeps from acting on a terminal.
    what = f"{type(error).__name__} {str(error)!a}"
    print(f"mixbt: debug: {_place(caught)} dropped {what}, raised at {_place(raised)}", file=sys.stderr)


class dropping:  # noqa: N801 (it reads as a function, as contextlib's classes do)
    """A context that logs errors of the given types, and otherwise acts as `contextlib.suppress`."""

    __slots__ = ("_types",)

    def __init__(self, *types: type[Exception]) -> None:
        self._types = types

    def __enter__(self) -> None:
        pass

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> bool:
        if not isinstance(error, self._types):
            return False
        dropped(error)
        return True


def _place(traceback: TracebackType) -> str:
    return f"{traceback.tb_frame.f_globals.get('__name__')}:{traceback.tb_lineno}"
