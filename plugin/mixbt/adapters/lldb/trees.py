"""Lets an editor open managed objects and collections, a page at a time.

LLDB knows a managed variable as an enumeration whose one member is named as the value prints. For a value
that can be opened, the member's number is a handle, from which `Children` makes more such variables.
A variable whose fields complete is a union instead, with the handle in its name.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import count
from typing import NamedTuple

import lldb

from mixbt.adapters.lldb import host
from mixbt.languages.views import plain
from mixbt.model.values import Array, Object, Value, Variable
from mixbt.render.children import Pager

HANDLE_BYTES = 4
_FIRST_HANDLE = 0x6D69_0000
"""Far from the numbers that a program's own enumerations have."""
_PAGE = 100
_UNION = "managed_value_"

MakeValues = Callable[[Sequence[Variable]], lldb.SBValueList]


class _Tree(NamedTuple):
    value: Value
    make_values: MakeValues


class _Handles:
    """The handles of values that an editor can open. They last until the target resumes."""

    numbers = count(_FIRST_HANDLE)
    trees: dict[int, _Tree] = {}  # noqa: RUF012
    texts: dict[int, str] = {}  # noqa: RUF012
    """How each value prints. These outlast a function call, as the names of enumerators do."""


def handle_for(value: Value, text: str, make_values: MakeValues) -> int | None:
    """The handle by which an editor opens a value. None for a value with nothing to open."""
    if not isinstance(plain(value), (Object, Array)):
        return None
    handle = next(_Handles.numbers)
    _Handles.trees[handle] = _Tree(value, make_values)
    _Handles.texts[handle] = text
    return handle


def union_name(handle: int) -> str:
    return f"{_UNION}{handle}"


def forget() -> None:
    _Handles.trees.clear()


def forget_texts() -> None:
    _Handles.texts.clear()


def register(debugger: lldb.SBDebugger) -> None:
    package = __name__.partition(".")[0]
    host.run(debugger, f"script import {package}.adapters.lldb.trees")
    # LLDB caches these by a type's name, which a union and an enumeration may share. So both get both.
    for types in (f"--recognizer-function {__name__}.is_handle", f"-x ^{_UNION}"):
        host.run(debugger, f"type synthetic add -l {__name__}.Children {types}")
        host.run(debugger, f"type summary add -F {__name__}.summary {types}")


def summary(value: lldb.SBValue, _names: object) -> str:
    """The text of a union. An enumeration shows its own."""
    is_union = value.GetType().GetCanonicalType().GetTypeClass() == lldb.eTypeClassUnion
    return _Handles.texts.get(_handle_of(value), "") if is_union else ""


def _handle_of(value: lldb.SBValue) -> int:
    name: str = value.GetType().GetCanonicalType().GetName()
    return int(name.removeprefix(_UNION) if name.startswith(_UNION) else value.GetValueAsUnsigned())


def is_handle(kind: lldb.SBType, _names: object) -> bool:
    if kind.GetTypeClass() != lldb.eTypeClassEnumeration or kind.GetByteSize() != HANDLE_BYTES:
        return False
    members = kind.GetEnumMembers()
    return len(members) == 1 and members[0].GetValueAsUnsigned() in _Handles.texts


class Children:
    """What LLDB asks of a provider of synthetic children."""

    def __init__(self, value: lldb.SBValue, _names: object) -> None:
        self._handle = _handle_of(value)
        tree = _Handles.trees.get(self._handle)
        self._pager = Pager(tree.value if tree else None)
        self._pages: dict[int, lldb.SBValueList] = {}

    def has_children(self) -> bool:
        return self.num_children() > 0

    def num_children(self) -> int:
        return self._pager.count if self._handle in _Handles.trees else 0

    def get_child_at_index(self, index: int) -> lldb.SBValue | None:
        if not 0 <= index < self.num_children():
            return None
        first = index - index % _PAGE
        if first not in self._pages:
            page = [self._pager.child(each) for each in range(first, min(first + _PAGE, self._pager.count))]
            self._pages[first] = _Handles.trees[self._handle].make_values(page)
        return self._pages[first].GetValueAtIndex(index - first)

    def get_child_index(self, name: str) -> int:
        names = (self._pager.child(index).name for index in range(min(self.num_children(), _PAGE)))
        return next((index for index, each in enumerate(names) if each == name), -1)
