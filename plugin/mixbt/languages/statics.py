"""What the static fields of all runtimes share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from mixbt.model.errors import NoFieldError, TargetError
from mixbt.model.values import Object, Value

_Class = TypeVar("_Class")


def only_class(type_name: str, found: Sequence[_Class]) -> _Class:
    """The one loaded class of a name, or TargetError."""
    if not found:
        raise TargetError(f"the class {type_name} is not loaded")
    if len(found) > 1:
        raise TargetError(f"the class {type_name} is loaded {len(found)} times")
    return found[0]


def not_initialised(type_name: str) -> TargetError:
    return TargetError(f"the class {type_name} is not initialised")


def static_field(statics: Object, name: str) -> Value:
    """One field of what `Statics.statics_of` gave."""
    names = statics.field_names()
    if name not in names:
        listed = ", ".join(names) or "none"
        raise NoFieldError(f"{statics.type.name} has no static field {name}; it has {listed}")
    return statics.field(name)
