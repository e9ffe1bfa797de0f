"""Finds the view of an object: what it means to the program, whatever fields it keeps that in."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from mixbt.model.errors import TargetError
from mixbt.model.log import dropping
from mixbt.model.values import DOTNET, JAVA, Array, ManagedType, Object, Summary, Value, View

if TYPE_CHECKING:
    from mixbt.languages.parts import Parts

    Maker = Callable[[Parts], "View | None"]

_MAX_BASES = 64
_MAX_WRAPPERS = 16


def view_of(value: Value) -> View | None:
    """The view of a value. None unless this is an object of a class that has a view, and its fields fit."""
    return summary_of(value) or _view(value, "collections")


def summary_of(value: Value) -> Summary | None:
    """The same, for the views that are one value. It costs nothing for a collection."""
    view = _view(value, "summaries")
    return view if isinstance(view, Summary) else None


def plain(value: Value) -> Value:
    """The value that a box, an Optional or the like holds. Any other stays as it is."""
    for _ in range(_MAX_WRAPPERS):
        summary = summary_of(value)
        if summary is None:
            break
        value = summary.value
    return value


def wrapped_view(wrappers: Mapping[str, str], field: str, parts: Parts) -> View | None:
    """The view of the collection in a wrapper's field. `wrappers` names that field for each class."""
    from mixbt.languages.parts import Parts, expect, misfit, stretch

    # Wrappers are few, unless they form a cycle.
    for _ in range(_MAX_WRAPPERS):
        held = parts[field]
        if isinstance(held, Array):
            return stretch(held, held.length)
        inner = expect(held, Object)
        outer = next((name for name in wrappers if inner.type.is_a(name)), None)
        if outer is None:
            return view_of(inner)
        field, parts = wrappers[outer], Parts(inner)
    raise misfit()


def without_view(value: Object) -> Object:
    """The same object, which shows its fields."""
    return value._replace(view=lambda: None)


def _view(value: Value, group: str) -> View | None:
    if not isinstance(value, Object) or value.members is None:
        return None
    with dropping(TargetError):
        if value.view is not None:
            return value.view()
        if make := _maker(value.type, group):
            from mixbt.languages.parts import Parts

            return make(Parts(value))
    return None


def _maker(kind: ManagedType | None, group: str) -> Maker | None:
    """What makes the view of the class, or of the nearest base that has one."""
    for _ in range(_MAX_BASES):
        if kind is None or kind.language not in (JAVA, DOTNET):
            break
        if make := _makers(kind.language, group).get(kind.name.partition("[")[0]):
            return make
        # A struct derives from nothing that has a view, and to find its base may take a search.
        kind = None if kind.is_struct else kind.base
    return None


@cache
def _makers(language: str, group: str) -> Mapping[str, Maker]:
    makers: Mapping[str, Maker] = import_module(f"mixbt.languages.{language}.{group}").VIEWS
    return makers
