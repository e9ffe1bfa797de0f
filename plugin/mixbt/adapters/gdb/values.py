"""Managed values as GDB values. GDB prints only its own, so text goes through a pretty-printer."""

from __future__ import annotations

from typing import TYPE_CHECKING

import gdb

from mixbt.adapters.common.faults import explain
from mixbt.adapters.gdb.output import for_gdb, value_for_gdb
from mixbt.formats.writers.symbol_file import Constant
from mixbt.model.arch import WORD
from mixbt.model.values import Value, Variable
from mixbt.render.text import printable
from mixbt.render.values import MAX_ELEMENTS, Limits, format_value

if TYPE_CHECKING:
    from typing import TypeGuard

_HANDLE_BYTES = 3
"""No C program has integers of this width, so the type alone tells a handle."""
_OPAQUE_TYPE = "managed value"
_LONG_LIMIT = 1 << 63
_HAS_CHARACTER_LIMIT = hasattr(gdb.Value, "assign")
"""Both came with GDB 14."""


def print_limits() -> Limits:
    """Those in force: while GDB prints a value, a command's own options count too."""
    options = gdb.print_options()  # type: ignore[attr-defined]
    elements = options["max_elements"]
    characters = gdb.parameter("print characters") if _HAS_CHARACTER_LIMIT else "elements"
    if characters == "elements":
        characters = elements
    return Limits(elements, characters if isinstance(characters, int) else MAX_ELEMENTS, options["summary"])


class _Name(str):
    """The command line wants a string; the DAP server wants a symbol."""

    __slots__ = ()

    @property
    def print_name(self) -> str:
        return str(self)


class SymbolValue:
    __slots__ = ("_name", "_value")

    def __init__(self, name: str, value: gdb.Value) -> None:
        self._name = _Name(name)
        self._value = value

    def symbol(self) -> str:
        return self._name

    def value(self) -> gdb.Value:
        return self._value


class _Text:
    __slots__ = ("_printer", "_value")

    def __init__(self, value: Value, printer: ValuePrinter) -> None:
        self._value = value
        self._printer = printer

    def to_string(self) -> str:
        limits = self._printer.last_limits = print_limits()
        try:
            text = format_value(self._value, limits)
        except Exception as error:
            text = f"<{explain(error)}>"
        return value_for_gdb(text)


class ValuePrinter:
    """Its handles last one stop."""

    name = "mixbt"

    def __init__(self) -> None:
        self.enabled = True
        self.last_limits: Limits | None = None
        """Those with which GDB last printed one of our values."""
        self._handle_type: gdb.Type | None = None
        self._values: dict[int, Value] = {}
        self._issued = 0

    def __call__(self, value: gdb.Value) -> _Text | None:
        kind = value.type
        if kind.sizeof != _HANDLE_BYTES:
            return None
        if kind.name == _OPAQUE_TYPE:
            value = value.cast(self._integer_type())
        elif kind.code != gdb.TYPE_CODE_INT:
            return None
        # The value history keeps handles beyond their stop, when their values are no longer known.
        return _Text(self._values.get(int(value)), self)

    def forget(self) -> None:
        self._values.clear()

    def wrap(self, variable: Variable) -> SymbolValue:
        """For a frame decorator."""
        name, value = for_gdb(printable(variable.name)), variable.value
        if _is_long(value):
            return SymbolValue(name, gdb.Value(value))
        return SymbolValue(name, gdb.Value(self._handle(value), self._integer_type()))

    def constant(self, variable: Variable) -> Constant:
        """For a symbol file."""
        name, value = for_gdb(printable(variable.name)), variable.value
        if _is_long(value):
            return Constant(name, "long", True, value.to_bytes(WORD, "little", signed=True))
        return Constant(name, _OPAQUE_TYPE, False, self._handle(value), opaque=True)

    def _integer_type(self) -> gdb.Type:
        if self._handle_type is None:
            self._handle_type = gdb.selected_inferior().architecture().integer_type(8 * _HANDLE_BYTES, False)
        return self._handle_type

    def _handle(self, value: Value) -> bytes:
        self._issued = (self._issued + 1) % (1 << 8 * _HANDLE_BYTES)
        self._values[self._issued] = value
        return self._issued.to_bytes(_HANDLE_BYTES, "little")


def _is_long(value: Value) -> TypeGuard[int]:
    """These stay GDB's own integers, which work in expressions and obey `set radix`."""
    return type(value) is int and -_LONG_LIMIT <= value < _LONG_LIMIT
