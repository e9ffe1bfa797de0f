"""Decorators that keep the answers of a method, each for the time that its name says."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, cached_property
from types import MethodType
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from typing_extensions import Concatenate, ParamSpec

    _Arguments = ParamSpec("_Arguments")
    _Result = TypeVar("_Result")


def per_stop(
    method: Callable[Concatenate[Any, _Arguments], _Result],
) -> cached_property[Callable[_Arguments, _Result]]:
    """Makes a method keep its result for each set of arguments until the target resumes. Errors are not kept.

    The object must have its Target as `_target`, and then lives as long as that does.
    """

    def cached_for(owner: Any) -> Callable[..., _Result]:
        cached = cache(MethodType(method, owner))
        owner._target.on_resume(cached.cache_clear)
        return cached

    return cached_property(cached_for)


def per_object(
    method: Callable[Concatenate[Any, _Arguments], _Result],
) -> cached_property[Callable[_Arguments, _Result]]:
    """Makes a method keep its result for each set of arguments for as long as its object lives.

    The cache refers to its object, so only a collection frees them. Do not use it where each stop makes many.
    """

    def cached_for(owner: Any) -> Callable[..., _Result]:
        return cache(MethodType(method, owner))

    return cached_property(cached_for)
