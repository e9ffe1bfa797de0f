"""Managed values as GDB values. GDB prints only its own, so text goes through a pretty-printer."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from struct import pack, unpack

import gdb

from mixbt.adapters.common.faults import explain
from mixbt.adapters.gdb.dap import editor_takes_pages
from mixbt.adapters.gdb.host import IS_MI, is_dap
from mixbt.adapters.gdb.output import for_gdb, value_for_gdb
from mixbt.adapters.gdb.release import GDB_RELEASE
from mixbt.adapters.gdb.tags import untagged
from mixbt.formats.writers.frame_scopes import HANDLE_BYTES, HANDLE_FIELD, Constant, Kind
from mixbt.languages.views import summary_of, without_view
from mixbt.model.arch import WORD
from mixbt.model.values import (
    Array,
    Character,
    Enum,
    Literal,
    Meaning,
    Object,
    Single,
    String,
    Unavailable,
    Value,
    Variable,
    float32,
)
from mixbt.render.children import Pager, child_count, has_elements
from mixbt.render.text import printable
from mixbt.render.values import MAX_ELEMENTS, Limits, format_value

_BARE_HANDLE_BYTES = 3
"""No C program has integers of this width, so the type alone tells a handle."""
_BOOLEAN, _CHARACTER_CODE, _NOTHING = "int24_t", "const uint24_t", "int0_t"
_LONG_LIMIT = 1 << 63
_UNDEFINED = Literal("undefined")
_PREFIX = "managed "
_HANDLE, _NUMBER, _CHARACTER = (_PREFIX + name for name in ("value", "number", "character"))
_TRUTHS: dict[str, Literal] = {}
"""The literals that have been given to GDB as 0 or 1, by the names of their types."""
_OUTDATED = Unavailable("from an earlier stop")


def print_limits() -> Limits:
    """The limits that are in force: while GDB prints a value, a command's own options count too."""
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


def _number_type() -> gdb.Type:
    """A `double` that our printer can tell from the program's own, and prints in the fewest digits."""
    return gdb.Value(0.0).type.const().volatile()


def _widened_type() -> gdb.Type:
    """The same, for a `double` that has the exact value of a single-precision number."""
    return gdb.Value(0.0).type.const()


def _pointer_to_nothing() -> gdb.Type:
    """GDB refuses to add to, or index, a pointer to something of no size."""
    return gdb.selected_inferior().architecture().integer_type(0).pointer()


def _spelled_types() -> list[gdb.Type]:
    """Integer types that our printer can tell apart. The first is for characters."""
    architecture = gdb.selected_inferior().architecture()
    plain = (architecture.integer_type(8 * _BARE_HANDLE_BYTES, signed) for signed in (False, True))
    return [each for kind in plain for each in (kind.const(), kind.volatile(), kind.const().volatile())]


def _identity(value: Value) -> tuple[str, int | str] | None:
    """What two references to one object have in common."""
    if isinstance(value, Enum):
        return value.instance.type.name, value.name
    if isinstance(value, (Object, Array, String)) and value.address and not value.type.is_struct:
        return value.type.name, value.address
    return None


def _as_single(number: float) -> float:
    return float32(int.from_bytes(pack("<f", number), "little"))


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

    @property
    def managed_type(self) -> str:
        """The name of the value's own type, for an editor. Empty if that is not recorded."""
        value = self._value.instance if isinstance(self._value, Enum) else self._value
        return printable(value.type.name) if isinstance(value, (Object, Array, String)) else ""

    def to_string(self) -> str:
        limits = print_limits()
        if GDB_RELEASE < 13 and self._printer.is_on_frame_line:
            limits = limits._replace(brief=gdb.parameter("print frame-arguments") == "scalars")
        self._printer.last_limits = limits
        value = self._value
        if self._printer.is_raw and isinstance(value, Object):
            value = without_view(value)
        try:
            text = format_value(value, limits._replace(width=None) if self._printer.is_whole else limits)
        except Exception as error:
            text = f"<{explain(error)}>"
        return value_for_gdb(text)


class _Tree(_Text, getattr(gdb, "ValuePrinter", object)):  # type: ignore[misc]
    """A value that an editor can open.

    GDB's own printing would put the children after the text, which already has them. It is the only caller
    that asks for the hint and then at once for the text, and it is given none.
    """

    def __init__(self, value: Value, printer: ValuePrinter) -> None:
        super().__init__(value, printer)
        self._pager = Pager(value)
        self._calls: list[str] = []

    def display_hint(self) -> str | None:
        self._calls.append("hint")
        return "array" if has_elements(self._value) else None

    def to_string(self) -> str:
        self._calls.append("text")
        return super().to_string()

    def children(self) -> Iterator[tuple[str, gdb.Value]]:
        is_printing = self._calls[:2] == ["hint", "text"]
        self._calls.append("children")
        return map(self.child, range(0 if is_printing else self.num_children()))

    def num_children(self) -> int:
        """The number of children. With `child`, this lets the DAP server take one page."""
        is_paged = is_dap() and editor_takes_pages()
        return self._pager.count if is_paged else min(self._pager.count, MAX_ELEMENTS)

    def child(self, index: int) -> tuple[str, gdb.Value]:
        name, value = self._pager.child(index)
        return for_gdb(name), self._printer.value(value)


class _TruePc:
    """Shows a frame's tagged pc as its true one."""

    def __init__(self, pc: gdb.Value) -> None:
        self._pc = pc

    def to_string(self) -> str:
        return gdb.Value(untagged(int(self._pc))).cast(self._pc.type).format_string()


class _JniHandle:
    """Shows what a handle refers to, beside the pointer."""

    def __init__(self, pointer: gdb.Value, referent: Value) -> None:
        self._pointer = pointer
        self._referent = referent

    def to_string(self) -> str:
        text = format_value(self._referent, print_limits())
        return value_for_gdb(f"({self._pointer.type}) {int(self._pointer):#x} {text}")


class ValuePrinter:
    """Turns managed values into GDB's. Its handles last one stop."""

    name = "mixbt"

    def __init__(self) -> None:
        self.enabled = True
        self.last_limits: Limits | None = None
        """Those with which GDB last printed one of our values."""
        self.has_tags = False
        """Whether some frame has a tagged pc."""
        self.referent_of: Callable[[gdb.Value], Value] = lambda _: None
        """Gives what a pointer refers to, if it is a JNI handle."""
        self.is_whole = False
        """Whether the user has asked for one value, which then need not fit on a line."""
        self.is_raw = False
        """Whether the user has asked for an object's fields in place of its view."""
        self.is_on_frame_line = False
        """Whether GDB is showing a frame. GDB 12 does not tell a printer."""
        self._handle_type: gdb.Type | None = None
        self._numbers: set[bytes] = set()
        """The floating-point numbers that `value` has given out."""
        self._values: dict[int, Value] = {}
        self._results: dict[tuple[str, int | str], gdb.Value] = {}
        self._words: dict[str, Literal] = {}
        """The literals that `result` has given out, by the spelling of their types."""
        self._issued = 0

    def __call__(self, value: gdb.Value) -> _Text | _TruePc | _JniHandle | None:
        kind = value.type
        name = kind.name
        if name is not None and name.startswith(_PREFIX):
            return self._managed(name, value)
        if kind.code == gdb.TYPE_CODE_INT and kind.sizeof == _BARE_HANDLE_BYTES:
            return self._of_small_integer(value)
        if kind.code == gdb.TYPE_CODE_PTR and kind.target().name == _NOTHING:
            return self._of_handle(int(value))
        if self._numbers and kind.code == gdb.TYPE_CODE_FLT and self._is_our_number(value):
            is_single = str(kind) == str(_widened_type())
            return _Text(_as_single(float(value)) if is_single else float(value), self)
        if self.is_whole and (referent := self.referent_of(value)) is not None:
            return _JniHandle(value, referent)
        is_code_pointer = (
            self.has_tags and kind.code == gdb.TYPE_CODE_PTR and kind.target().code == gdb.TYPE_CODE_FUNC
        )
        if is_code_pointer and not value.is_optimized_out and untagged(int(value)) != int(value):
            return _TruePc(value)
        return None

    def forget(self) -> None:
        self._values.clear()
        self._results.clear()

    def wrap(self, variable: Variable) -> SymbolValue:
        """A variable for a frame decorator. Integers stay GDB's own, which obey `set radix`."""
        name, value = for_gdb(printable(variable.name)), variable.value
        if isinstance(value, int) and not isinstance(value, bool) and -_LONG_LIMIT <= value < _LONG_LIMIT:
            return SymbolValue(name, gdb.Value(int(value)))
        return SymbolValue(name, gdb.Value(self._handle(value, _BARE_HANDLE_BYTES), self._bare_type()))

    def value(self, value: Value) -> gdb.Value:
        """A GDB value for the value history or an editor's tree.

        What GDB computes from it is right, or refused.
        """
        summary = summary_of(value)
        value = (
            summary.value
            if summary and summary.is_bare and isinstance(summary.value, (int, float))
            else value
        )
        if isinstance(value, bool):
            signed = gdb.selected_inferior().architecture().integer_type(8 * _BARE_HANDLE_BYTES, True)
            return gdb.Value(int(value)).cast(signed)
        if isinstance(value, int) and -_LONG_LIMIT <= value < 2 * _LONG_LIMIT:
            return gdb.Value(value)
        if isinstance(value, float):
            is_single = isinstance(value, Single)
            data = pack("<d", unpack("<f", pack("<f", value))[0] if is_single else value)
            self._numbers.add(data)
            return gdb.Value(data, _widened_type() if is_single else _number_type())
        nothing = _pointer_to_nothing()
        return gdb.Value(self._handle(value, nothing.sizeof), nothing)

    def result(self, value: Value) -> gdb.Value:
        """The value of a user's expression, with which a later one may compute.

        Characters, and words such as null, are their numbers. One object has one handle for the whole stop.
        """
        for_characters, *for_words = _spelled_types()
        if isinstance(value, Character) and 0 <= value.code < 1 << 8 * _BARE_HANDLE_BYTES:
            return gdb.Value(value.code.to_bytes(_BARE_HANDLE_BYTES, "little"), for_characters)
        if isinstance(value, Literal) and (value.meaning or value == _UNDEFINED):
            for kind in for_words:
                if self._words.setdefault(str(kind), value) == value:
                    truth = int(value.meaning == Meaning.TRUE)
                    return gdb.Value(truth.to_bytes(_BARE_HANDLE_BYTES, "little"), kind)
        identity = _identity(value)
        if identity is None:
            return self.value(value)
        if identity not in self._results:
            self._results[identity] = self.value(value)
        return self._results[identity]

    def _of_small_integer(self, value: gdb.Value) -> _Text:
        spelling = str(value.type)
        if spelling == _BOOLEAN:
            return _Text(bool(value), self)
        if spelling == _CHARACTER_CODE:
            return _Text(Character(int(value)), self)
        word = self._words.get(spelling)
        return self._of_handle(int(value)) if word is None else _Text(word, self)

    def _bare_type(self) -> gdb.Type:
        if self._handle_type is None:
            self._handle_type = (
                gdb.selected_inferior().architecture().integer_type(8 * _BARE_HANDLE_BYTES, False)
            )
        return self._handle_type

    def _is_our_number(self, value: gdb.Value) -> bool:
        is_our_type = value.type in (_number_type(), _widened_type())
        if not is_our_type or value.address is not None or value.is_optimized_out:
            return False
        return pack("<d", float(value)) in self._numbers

    def _of_handle(self, handle: int) -> _Text:
        value = self._values.get(handle, _OUTDATED)
        is_tree = (IS_MI or is_dap()) and isinstance(value, (Object, Array)) and child_count(value)
        return _Tree(value, self) if is_tree else _Text(value, self)

    def constant(self, variable: Variable, position: int) -> Constant:
        """A constant for a symbol file. What GDB computes from it is right, or refused."""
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
            return Constant(
                name, _NUMBER, Kind.FLOAT, pack("<f" if isinstance(value, Single) else "<d", value)
            )
        if isinstance(value, Character) and 0 <= value.code < 1 << 16:
            return Constant(name, _CHARACTER, Kind.UNSIGNED, pack("<H", value.code))
        if isinstance(value, Literal) and (value.meaning or value == _UNDEFINED):
            _TRUTHS[_PREFIX + value.text] = value
            return Constant(name, _PREFIX + value.text, Kind.UNSIGNED, bytes([value.meaning == Meaning.TRUE]))
        is_reference = isinstance(value, (String, Array)) or (
            isinstance(value, Object) and value.address is not None
        )
        # GDB would compare two structures of one size by their handles. With another size it refuses.
        handle = self._handle(value, HANDLE_BYTES + 2 * position)
        return Constant(name, _HANDLE, Kind.REFERENCE if is_reference else Kind.OPAQUE, handle)

    def _managed(self, type_name: str, value: gdb.Value) -> _Text | None:
        if type_name == _HANDLE:
            return self._of_handle(int(value[HANDLE_FIELD]))
        if type_name == _NUMBER:
            return _Text(_as_single(float(value)) if value.type.sizeof < WORD else float(value), self)
        if type_name == _CHARACTER:
            return _Text(Character(int(value)), self)
        literal = _TRUTHS.get(type_name)
        return _Text(literal, self) if literal and int(value) == (literal.meaning == Meaning.TRUE) else None

    def _handle(self, value: Value, size: int) -> bytes:
        self._issued = (self._issued + 1) % (1 << 8 * _BARE_HANDLE_BYTES)
        self._values[self._issued] = value
        return self._issued.to_bytes(size, "little")
