"""`NamedTuple`, as `typing` has it, but with classes that are quick to define.

A report imports about a hundred records. For each, `typing` compiles every annotation and a constructor,
which came to a fifth of a small report's time. Type checkers see the standard class.
"""

from __future__ import annotations

from collections import namedtuple
from functools import cache
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any

__all__ = ["NamedTuple"]

_NAMES = [f"at{index}" for index in range(32)]
"""One for each field that a record may have."""
# The standard library's getters read a tuple by position, in C. They work in any class of tuples.
_Positions = namedtuple("_Positions", _NAMES)  # type: ignore[misc]
_GETTERS = [vars(_Positions)[name] for name in _NAMES]
_new_tuple = tuple.__new__


@cache
def _constructor_code(count: int) -> CodeType:
    """The code of a constructor that takes so many fields. Each record gives them its own names."""
    fields = "".join(f"{name}, " for name in _NAMES[:count])
    code: CodeType = eval(f"lambda _class, {fields}: _new_tuple(_class, ({fields}))").__code__
    return code


class _Record(tuple[Any, ...]):
    __slots__ = ()
    _fields: tuple[str, ...]

    _make: Any = classmethod(_new_tuple)

    def _replace(self, /, **changes: object) -> _Record:
        changed = _new_tuple(type(self), map(changes.pop, self._fields, self))
        if changes:
            raise TypeError(f"{type(self).__name__} has no field {', '.join(changes)}")
        return changed

    def _asdict(self) -> dict[str, object]:
        return dict(zip(self._fields, self))

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in zip(self._fields, self))
        return f"{type(self).__name__}({fields})"

    def __getnewargs__(self) -> tuple[object, ...]:
        return tuple(self)


class _RecordMaker(type):
    def __new__(cls, name: str, _bases: tuple[type, ...], body: dict[str, Any]) -> Any:
        record: Any = type(name, (_Record,), {**body, "__slots__": ()})
        fields = record._fields = tuple(record.__annotations__)
        for index, field in enumerate(fields):
            setattr(record, field, _GETTERS[index])
        code = _constructor_code(len(fields)).replace(co_varnames=("_class", *fields), co_name=name)
        defaults = tuple([body[field] for field in fields if field in body])
        record.__new__ = staticmethod(FunctionType(code, globals(), name, defaults))
        return record


if TYPE_CHECKING:
    from typing import NamedTuple
else:
    NamedTuple = type.__new__(_RecordMaker, "NamedTuple", (), {})
