"""Managed values as GDB values. GDB prints only its own, so text goes through a pretty-printer."""

import gdb

from mixbt.adapters.faults import explain
from mixbt.adapters.gdb.output import for_gdb
from mixbt.commands.render_values import MAX_ELEMENTS, Limits, format_value
from mixbt.commands.text import printable
from mixbt.formats.symbol_file import Constant
from mixbt.model.arch import WORD
from mixbt.model.values import Value, Variable

_HANDLE_BYTES = 3
"""No C program has integers of this width, so the type alone tells a handle."""
_LONG_LIMIT = 1 << 63


def print_limits() -> Limits:
    elements = gdb.parameter("print elements")
    elements = elements if isinstance(elements, int) and elements > 0 else MAX_ELEMENTS
    try:
        characters = gdb.parameter("print characters")
    except RuntimeError:  # Before GDB 14.
        characters = "elements"
    if characters == "elements":
        return Limits(elements, elements)
    return Limits(elements, characters if isinstance(characters, int) and characters > 0 else MAX_ELEMENTS)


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
    __slots__ = ("_limits", "_value")

    def __init__(self, value: Value, limits: Limits | None) -> None:
        self._value = value
        self._limits = limits

    def to_string(self) -> str:
        limits = self._limits
        if limits is None:
            limits = print_limits()._replace(brief=gdb.print_options()["summary"])  # type: ignore[attr-defined]
        try:
            return for_gdb(format_value(self._value, limits))
        except Exception as error:
            return for_gdb(f"<{explain(error)}>")


class ValuePrinter:
    """Its handles last one stop."""

    name = "mixbt"

    def __init__(self) -> None:
        self.enabled = True
        self._handle_type: gdb.Type | None = None
        self._texts: dict[int, _Text] = {}
        self._issued = 0

    def __call__(self, value: gdb.Value) -> _Text | None:
        kind = value.type
        if kind.code != gdb.TYPE_CODE_INT or kind.sizeof != _HANDLE_BYTES:
            return None
        # The value history keeps handles beyond their stop.
        return self._texts.get(int(value)) or _Text(None, Limits())

    def forget(self) -> None:
        self._texts.clear()

    def wrap(self, variable: Variable, limits: Limits) -> SymbolValue:
        """For a frame decorator."""
        name, value = variable
        if type(value) is int and -_LONG_LIMIT <= value < _LONG_LIMIT:
            return SymbolValue(for_gdb(printable(name)), gdb.Value(value))
        if self._handle_type is None:
            self._handle_type = gdb.selected_inferior().architecture().integer_type(8 * _HANDLE_BYTES, False)
        return SymbolValue(
            for_gdb(printable(name)), gdb.Value(self._handle(value, limits), self._handle_type)
        )

    def constant(self, variable: Variable) -> Constant:
        """For a symbol file."""
        name, value = variable
        if type(value) is int and -_LONG_LIMIT <= value < _LONG_LIMIT:
            return Constant(
                for_gdb(printable(name)), "long", True, value.to_bytes(WORD, "little", signed=True)
            )
        return Constant(for_gdb(printable(name)), "managed", False, self._handle(value, None))

    def _handle(self, value: Value, limits: Limits | None) -> bytes:
        self._issued = (self._issued + 1) % (1 << 8 * _HANDLE_BYTES)
        self._texts[self._issued] = _Text(value, limits)
        return self._issued.to_bytes(_HANDLE_BYTES, "little")
