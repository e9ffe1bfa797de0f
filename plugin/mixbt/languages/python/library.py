"""What the objects of Python's standard library mean, told from their attributes."""

from __future__ import annotations

from mixbt.languages.causes import text_of
from mixbt.model.frames import ManagedFrame
from mixbt.model.values import Array, Enum, ManagedType, Object, Value

_MAX_ARGUMENTS = 8


def attribute(value: Value, name: str) -> Value:
    """An attribute that an object has itself. None if it has none, or is no object."""
    if isinstance(value, Object) and name in value.field_names():
        return value.field(name, inherited=True)
    return None


def address_of(value: Value) -> int | None:
    return value.address if isinstance(value, Object) else None


def is_library_frame(frame: ManagedFrame, file: str, function: str) -> bool:
    return frame.site.function == function and (frame.site.file or "").endswith(file)


def library_variable(frame: ManagedFrame | None, file: str, function: str, name: str) -> Value:
    """A variable of a frame, if that is of this function of the standard library."""
    if frame is None or not is_library_frame(frame, file, function):
        return None
    return dict([*frame.arguments(), *frame.local_variables()]).get(name)


def is_enum_class(metaclass: ManagedType) -> bool:
    return metaclass.is_a("EnumType") or metaclass.is_a("EnumMeta")


def enum_member(instance: Object) -> Value:
    """It shows as `Colour.RED`. A combination of flags may have no name, and then stays an object."""
    name = text_of(attribute(instance, "_name_"))
    return Enum(f"{instance.type.name}.{name}", instance) if name else instance


def message_of(exception: Object) -> str | None:
    """Its arguments, as far as they are strings and numbers. `__str__` is code, which is never run."""
    arguments = attribute(exception, "args")
    values = [arguments]
    if isinstance(arguments, Array):
        values = [value for _, value in arguments.children(0, _MAX_ARGUMENTS)]
    texts = [str(value) if isinstance(value, (int, float)) else text_of(value) for value in values]
    return ", ".join(text or "..." for text in texts) if any(texts) else None
