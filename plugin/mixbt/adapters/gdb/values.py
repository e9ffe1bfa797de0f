"""Managed values as GDB values. GDB prints only its own, so text goes through a pretty-printer."""

from __future__ import annotations

from struct import pack

import gdb

from mixbt.adapters.common.faults import explain
from mixbt.adapters.gdb.output import for_gdb, value_for_gdb
from mixbt.adapters.gdb.release import GDB_RELEASE
from mixbt.adapters.gdb.tags import untagged
from mixbt.formats.writers.frame_scopes import HANDLE_BYTES, HANDLE_FIELD, Constant, Kind
from mixbt.model.arch import WORD
from mixbt.model.values import NULL, Array, Character, Literal, Object, String, Unavailable, Value, Variable
from mixbt.render.text import printable
from mixbt.render.values import MAX_ELEMENTS, Limits, format_value

_BARE_HANDLE_BYTES = 3
"""No C program has integers of this width, so the type alone tells a handle."""
_LONG_LIMIT = 1 << 63
_UNDEFINED = Literal("undefined")
_PREFIX = "managed "
_HANDLE, _NUMBER, _CHARACTER = (_PREFIX + name for name in ("value", "number", "character"))
_ZEROS = {_PREFIX + literal.text: literal for literal in (NULL, _UNDEFINED)}
_OUTDATED = Unavailable("from an earlier stop")


def print_limits() -> Limits:
    """Those in force: while GDB prints a value, a command's own options count too."""
    if GDB_RELEASE < 13:
        options = {"max_elements": gdb.parameter("print elements") or MAX_ELEMENTS, "summary": False}
    else:
        options = gdb.print_options()  # type: ignore[attr-defined]
    elements = int(options["max_elements"])
    characters = gdb.parameter("print characters") if GDB_RELEASE >= 14 else "elements"
    if characters == "elements":
        characters = elements
    return Limits(
        elements, characters if isinstance(characters, int) else MAX_ELEMENTS, bool(options["summary"])
    )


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


class _TruePc:
    """Shows a frame's tagged pc as its true one."""

    def __init__(self, pc: gdb.Value) -> None:
        self._pc = pc

    def to_string(self) -> str:
        return gdb.Value(untagged(int(self._pc))).cast(self._pc.type).format_string()


class ValuePrinter:
    """Its handles last one stop."""

    name = "mixbt"

    def __init__(self) -> None:
        self.enabled = True
        self.last_limits: Limits | None = None
        """Those with which GDB last printed one of our values."""
        self.has_tags = False
        """Whether some frame has a tagged pc."""
        self._handle_type: gdb.Type | None = None
        self._values: dict[int, Value] = {}
        self._issued = 0

    def __call__(self, value: gdb.Value) -> _Text | _TruePc | None:
        kind = value.type
        name = kind.name
        if name is not None and name.startswith(_PREFIX):
            return self._managed(name, value)
        if kind.code == gdb.TYPE_CODE_INT and kind.sizeof == _BARE_HANDLE_BYTES:
            return _Text(self._values.get(int(value), _OUTDATED), self)
        is_code_pointer = (
            self.has_tags and kind.code == gdb.TYPE_CODE_PTR and kind.target().code == gdb.TYPE_CODE_FUNC
        )
        if is_code_pointer and not value.is_optimized_out and untagged(int(value)) != int(value):
            return _TruePc(value)
        return None

    def forget(self) -> None:
        self._values.clear()

    def wrap(self, variable: Variable) -> SymbolValue:
        """For a frame decorator. Integers stay GDB's own, which obey `set radix`."""
        name, value = for_gdb(printable(variable.name)), variable.value
        if type(value) is int and -_LONG_LIMIT <= value < _LONG_LIMIT:
            return SymbolValue(name, gdb.Value(value))
        if self._handle_type is None:
            self._handle_type = (
                gdb.selected_inferior().architecture().integer_type(8 * _BARE_HANDLE_BYTES, False)
            )
        return SymbolValue(name, gdb.Value(self._handle(value, _BARE_HANDLE_BYTES), self._handle_type))

    def constant(self, variable: Variable, position: int) -> Constant:
        """For a symbol file. What GDB computes from it is right, or refused."""
        name, value = for_gdb(printable(variable.name)), variable.value
        if value is None:
            return Constant(name, "long", Kind.MISSING, bytes(WORD))
        if isinstance(value, bool):
            return Constant(name, "bool", Kind.BOOLEAN, bytes([value]))
        if isinstance(value, int) and -_LONG_LIMIT <= value < _LONG_LIMIT:
            return Constant(name, "long", Kind.SIGNED, pack("<q", value))
        if isinstance(value, int) and 0 <= value < 2 * _LONG_LIMIT:
            return Constant(name, "unsigned long", Kind.UNSIGNED, pack("<Q", value))
        if isinstance(value, float):
            return Constant(name, _NUMBER, Kind.FLOAT, pack("<d", value))
        if isinstance(value, Character) and 0 <= value.code < 1 << 16:
            return Constant(name, _CHARACTER, Kind.UNSIGNED, pack("<H", value.code))
        if isinstance(value, Literal) and value in _ZEROS.values():
            return Constant(name, _PREFIX + value.text, Kind.UNSIGNED, bytes(1))
        is_reference = isinstance(value, (String, Array)) or (
            isinstance(value, Object) and value.address is not None
        )
        # GDB would compare two structures of one size by their handles. With another size it refuses.
        handle = self._handle(value, HANDLE_BYTES + 2 * position)
        return Constant(name, _HANDLE, Kind.REFERENCE if is_reference else Kind.OPAQUE, handle)

    def _managed(self, type_name: str, value: gdb.Value) -> _Text | None:
        if type_name == _HANDLE:
            return _Text(self._values.get(int(value[HANDLE_FIELD]), _OUTDATED), self)
        if type_name == _NUMBER:
            return _Text(float(value), self)
        if type_name == _CHARACTER:
            return _Text(Character(int(value)), self)
        return _Text(_ZEROS[type_name], self) if type_name in _ZEROS and not value else None

    def _handle(self, value: Value, size: int) -> bytes:
        self._issued = (self._issued + 1) % (1 << 8 * _BARE_HANDLE_BYTES)
        self._values[self._issued] = value
        return self._issued.to_bytes(size, "little")
