"""Answers that are kept until the target resumes."""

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
