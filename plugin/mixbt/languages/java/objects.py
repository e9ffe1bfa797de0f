"""Builds the value of a Java object, whichever JVM has found its class and fields."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from mixbt.model.errors import TargetError
from mixbt.model.log import dropping
from mixbt.model.values import Enum, Literal, ManagedType, Member, Object, String, Summary

_MAX_NAME = 1000
_PRIMITIVES = ("boolean", "byte", "char", "short", "int", "long", "float", "double", "void")


def java_object(
    kind: ManagedType,
    address: int,
    members: Callable[[], Sequence[Member]],
    mirrored_name: Callable[[int], str | None],
) -> Object | Enum:
    """Any object but a string or an array. `mirrored_name` names the class of a java.lang.Class."""
    instance = Object(kind, address, members)
    if kind.name == "java.lang.Class":
        return instance._replace(view=lambda: _class_summary(mirrored_name(address)))
    if kind.is_a("java.lang.Enum"):
        with dropping(TargetError):
            name = instance.field("name", inherited=True)
            if isinstance(name, String):
                return Enum(name.prefix(_MAX_NAME), instance)
    return instance


def _class_summary(name: str | None) -> Summary | None:
    return Summary(Literal(name if name in _PRIMITIVES else f"class {name}")) if name else None
