"""Decorators for functions that have an answer even where the target cannot be read."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from mixbt.model.errors import TargetError
from mixbt.model.log import dropped
from mixbt.model.values import Value, unreadable

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Reader = TypeVar("_Reader", bound=Callable[..., Value])


def on_error(answer: object) -> Callable[[_Function], _Function]:
    """Makes a function return `answer` where it would raise TargetError, which goes to the debug log."""

    def decorate(function: _Function) -> _Function:
        @wraps(function)
        def guarded(*arguments: Any, **options: Any) -> Any:
            try:
                return function(*arguments, **options)
            except TargetError as error:
                # Less this frame, so that the log names the function.
                dropped(error.with_traceback(error.__traceback__ and error.__traceback__.tb_next))
                return answer

        return cast("_Function", guarded)

    return decorate


def or_unavailable(read: _Reader) -> _Reader:
    """Makes a reader of values return an Unavailable, which says why, where it would raise TargetError."""

    @wraps(read)
    def guarded(*arguments: Any) -> Value:
        try:
            return read(*arguments)
        except TargetError as error:
            return unreadable(error)

    return cast("_Reader", guarded)
