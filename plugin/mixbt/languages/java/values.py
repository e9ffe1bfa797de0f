"""From the slots and heap cells of any JVM to named variables and their values."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from mixbt.formats.java.names import parameter_descriptors, type_name
from mixbt.model.errors import TargetError
from mixbt.model.values import (
    JAVA,
    NULL,
    Array,
    Character,
    ManagedType,
    Member,
    String,
    Value,
    Variable,
    float32,
    float64,
    signed,
    unreadable,
)
from mixbt.process.memory import Memory

OBJECT = "Ljava/lang/Object;"
PRIMITIVE_SIZES = {"Z": 1, "B": 1, "C": 2, "S": 2, "I": 4, "F": 4, "J": 8, "D": 8}

_OBJECT_TYPE = ManagedType("java.lang.Object", JAVA)
STRING_TYPE = ManagedType("java.lang.String", JAVA, lambda: _OBJECT_TYPE)
_KIND_DESCRIPTORS = {"L": OBJECT, "I": "I", "J": "J", "F": "F", "D": "D"}


class LocalVariable(NamedTuple):
    """A row of a method's LocalVariableTable (JVM specification, 4.7.13)."""

    start: int
    length: int
    slot: int
    name: str
    descriptor: str


Reading = Callable[[Value], Value]
"""Turns the value that the JVM's type gives into the one that the source's type means."""


class Declared(NamedTuple):
    """A variable and its first slot. It says nothing of any one activation, so it can be cached."""

    name: str
    descriptor: str
    slot: int
    read_as: Reading | None = None

    @property
    def value_slot(self) -> int:
        """The slot that holds its value. For a long or a double, both JVMs use the second of the two."""
        return self.slot + 1 if self.descriptor in ("J", "D") else self.slot


ReferenceReader = Callable[[int], Value]
"""The value of the object at an address other than zero. None unless it proves to be an object."""


def is_kotlin(source_file: str | None) -> bool:
    return bool(source_file and source_file.endswith((".kt", ".kts")))


def is_reference(descriptor: str) -> bool:
    return descriptor not in PRIMITIVE_SIZES


def slot_count(descriptor: str) -> int:
    return 2 if descriptor in ("J", "D") else 1


def slot_name(slot: int) -> str:
    return f"slot{slot}"


def declared_arguments(descriptor: str, static: bool, table: Iterable[LocalVariable]) -> list[Declared]:
    """A method's arguments, `this` first. Without a table, the others are named after their slots."""
    names = {row.slot: row.name for row in table if row.start == 0}
    arguments = [] if static else [Declared("this", OBJECT, 0)]
    slot = len(arguments)
    for parameter in parameter_descriptors(descriptor):
        arguments.append(Declared(names.get(slot) or slot_name(slot), parameter, slot))
        slot += slot_count(parameter)
    return arguments


def argument_slots(arguments: Sequence[Declared]) -> int:
    return sum(slot_count(argument.descriptor) for argument in arguments)


def declared_locals(
    table: Iterable[LocalVariable], bci: int, arguments: Sequence[Declared]
) -> list[Declared]:
    """The variables other than arguments that are in scope at a bytecode index, by slot."""
    first = argument_slots(arguments)
    rows = (row for row in table if row.slot >= first and row.start <= bci < row.start + row.length)
    return sorted((Declared(row.name, row.descriptor, row.slot) for row in rows), key=lambda each: each.slot)


def unnamed_locals(kinds: str, first: int) -> list[Declared]:
    """The locals, from the slots' kinds in the bytecode. Booleans, bytes, chars and shorts look like ints."""
    return [
        Declared(slot_name(slot), _KIND_DESCRIPTORS[kind], slot)
        for slot, kind in enumerate(kinds[first:], first)
        if kind in _KIND_DESCRIPTORS
    ]


def variables(declared: Iterable[Declared], value_of: Callable[[Declared], Value]) -> list[Variable]:
    """Each variable with its value, or with the reason why that cannot be read."""
    found = []
    for variable in declared:
        try:
            value = value_of(variable)
        except TargetError as error:
            value = unreadable(error)
        found.append(Variable(variable.name, variable.read_as(value) if variable.read_as else value))
    return found


def argument_values(
    arguments: Iterable[Declared],
    table: Sequence[LocalVariable],
    bci: int | None,
    value_of: Callable[[Declared], Value],
) -> list[Variable]:
    """As `variables`, but an argument whose scope has ended has no value.

    Optimisers then reuse its slot, and Kotlin before 2.2 leaves a zero there when a function resumes.
    """
    if bci is None or not table:
        return variables(arguments, value_of)
    named = {(row.slot, row.name) for row in table if row.start == 0}
    lapsed = named - {(row.slot, row.name) for row in table if row.start <= bci < row.start + row.length}
    return variables(arguments, lambda each: None if (each.slot, each.name) in lapsed else value_of(each))


def typed_value(descriptor: str, bits: int | None, read_reference: ReferenceReader) -> Value:
    """Bits beyond a primitive's own width are ignored: JVMs leave them undefined."""
    if bits is None:
        return None
    size = PRIMITIVE_SIZES.get(descriptor)
    if size is None:
        return read_reference(bits) if bits else NULL
    bits &= (1 << 8 * size) - 1
    if descriptor in "IJSB":
        return signed(bits, size)
    if descriptor == "Z":
        return bits != 0
    if descriptor == "C":
        return Character(bits)
    return float32(bits) if descriptor == "F" else float64(bits)


def stored_value(memory: Memory, address: int, descriptor: str, load_reference: ReferenceReader) -> Value:
    """A field or an array element. `load_reference` takes the address of a cell that holds a reference."""
    size = PRIMITIVE_SIZES.get(descriptor)
    if size is None:
        return load_reference(address)
    return typed_value(descriptor, int.from_bytes(memory.read(address, size), "little"), load_reference)


def array_type(descriptor: str) -> ManagedType:
    return ManagedType(type_name(descriptor), JAVA, lambda: _OBJECT_TYPE)


def stored_member(
    memory: Memory,
    name: str,
    address: int,
    descriptor: str,
    load_reference: ReferenceReader,
    owner: str = "",
    read_as: Reading | None = None,
) -> Member:
    """A field that is read, as `stored_value` does, only when it is asked for."""

    def read() -> Value:
        value = stored_value(memory, address, descriptor, load_reference)
        return read_as(value) if read_as else value

    return Member(name, read, owner)


def array_value(
    memory: Memory,
    address: int,
    descriptor: str,
    data: int,
    length: int,
    reference_size: int,
    load_reference: ReferenceReader,
) -> Array:
    """An array of type `descriptor` whose elements lie one after another from `data`."""
    element = descriptor[1:]
    size = PRIMITIVE_SIZES.get(element, reference_size)
    return Array(
        array_type(descriptor),
        address,
        length,
        lambda index: stored_value(memory, data + index * size, element, load_reference),
    )


def string_value(memory: Memory, address: int, data: int, length: int, latin1: bool) -> String:
    """A string of `length` characters, which take one byte each or two."""
    width, encoding = (1, "latin-1") if latin1 else (2, "utf-16-le")
    return String(
        STRING_TYPE,
        address,
        length,
        lambda count: memory.read(data, min(count, length) * width).decode(encoding, "replace"),
    )
