"""The values of managed variables. Contents are read on demand, so that print limits bound the work."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from struct import pack, unpack
from typing import NamedTuple, Union

from mixbt.model.errors import (
    NoFieldError,
    NotInCoreError,
    TargetError,
    UnavailableError,
    UnreadableMemoryError,
)


class Meaning:
    """What a language's own word for null, true or false stands for."""

    NULL, TRUE, FALSE = "null", "true", "false"


class Literal(NamedTuple):
    """A value that shows as it is spelled here: null, undefined, a native pointer."""

    text: str
    meaning: str | None = None
    """One of `Meaning`, by which scripts and debuggers compute with it."""


class EmptyNullable(Literal):
    """A .NET `Nullable` that has no value. It equals any other null."""

    __slots__ = ()


class Unavailable(NamedTuple):
    """A value that cannot be known, though the compiler has kept it. It shows as its reason in brackets."""

    reason: str


class Character(NamedTuple):
    """One UTF-16 unit."""

    code: int


class Single(float):
    """A single-precision number, held as the shortest decimal that names it."""

    __slots__ = ()


class Negative(int):
    """An integer below zero that knows its width, without which its bits cannot be shown."""

    size = 8
    """In bytes."""


class Indexing(NamedTuple):
    """How a language counts the elements of its sequences and strings."""

    counts_from_end: bool = False
    """Whether the index -1 is the last element."""
    counts_code_points: bool = False
    """Whether a string is made of code points, and not of UTF-16 units."""


class ManagedType(NamedTuple):
    """The actual type of a value."""

    name: str
    """As the language spells it, such as `shop.Cart` or `int[]`."""
    language: str
    """Such as JAVA, DOTNET or JS."""
    read_base: Callable[[], ManagedType | None] | None = None
    """None for a root class, and where the base is not known."""
    is_struct: bool = False
    statics_of: Callable[[str], Object] | None = None
    """Gives the static fields of any class of the same runtime, where a view may need them."""
    indexing: Indexing = Indexing()

    def static(self, type_name: str, field: str) -> Value:
        if self.statics_of is None:
            raise TargetError(f"the statics of {type_name} cannot be read")
        return self.statics_of(type_name).field(field)

    @property
    def base(self) -> ManagedType | None:
        return self.read_base() if self.read_base else None

    def is_a(self, name: str) -> bool:
        """Whether this is the class of that name, or derives from it. Interfaces do not count.

        A generic class of .NET may be named without its arguments: "System.Nullable`1".
        """
        is_open_generic = "`" in name and "[" not in name
        current: ManagedType | None = self
        for _ in range(_MAX_BASES):
            if current is None:
                return False
            is_array = current.name.endswith(("[]", ",]"))
            if current.name == name or (
                is_open_generic and not is_array and current.name.startswith(name + "[")
            ):
                return True
            current = current.base
        raise TargetError(f"{self.name} derives from itself")


class String(NamedTuple):
    """A string, of which only as much is read as is wanted."""

    type: ManagedType
    address: int
    length: int
    """In UTF-16 units, unless its type's `indexing` says otherwise."""
    prefix: Callable[[int], str]
    """Gives the first so many characters."""


class Array(NamedTuple):
    """An array, whose elements are read one by one."""

    type: ManagedType
    address: int
    length: int
    element: Callable[[int], Value]
    """Takes an index that is known to be in range."""
    dimensions: tuple[range, ...] = ()
    """The indexes of a .NET array that has several, or a lower bound. `element` still counts from 0."""

    def children(self, start: int, count: int) -> list[Variable]:
        """A page of the elements, named `[0]` and so on. One that cannot be read is Unavailable."""
        indexes = range(self.length)[start : start + count]
        return [Variable(self._label(index), _attempt(partial(self.element, index))) for index in indexes]

    def row(self, position: int) -> Array:
        """One row of an array that has several dimensions. It is no object, and has no address."""
        first, *rest = self.dimensions
        length = self.length // len(first)
        kind = self.type._replace(name=self.type.name.removesuffix(",]") + "]")
        return Array(kind, 0, length, lambda index: self.element(position * length + index), tuple(rest))

    def _label(self, position: int) -> str:
        indexes: list[int] = []
        for dimension in reversed(self.dimensions):
            position, within = divmod(position, len(dimension) or 1)
            indexes.insert(0, dimension.start + within)
        return str(indexes or [position])


class Member(NamedTuple):
    """One field of one object, not yet read."""

    name: str
    read: Callable[[], Value]
    owner: str = ""
    """The full name of the class that declares it, in the languages where one field can hide another."""

    @property
    def qualified_name(self) -> str:
        """The name after that of its class, as in `Base::size`."""
        class_name = self.owner.partition("[")[0].replace("$", ".").rpartition(".")[2]
        return f"{class_name.partition('`')[0]}::{self.name}"


class Object(NamedTuple):
    """An object or a struct. Its methods may raise TargetError."""

    type: ManagedType
    address: int | None
    """None for a value type."""
    members: Callable[[], Sequence[Member]] | None = None
    """Lists the fields, inherited ones first, and reads none. None where the layout is not known."""
    view: Callable[[], View | None] | None = None
    """Gives a view that only the runtime can make. `languages/views.py` knows the others."""

    def field_names(self) -> list[str]:
        """The names of the fields. One that a subclass's field hides has its qualified name."""
        return list(dict.fromkeys(member.name for member in self._members()))

    def member(self, name: str, *, inherited: bool = False) -> Member:
        """The field of this name, or NoFieldError.

        A subclass's field hides its base's. Code that knows a library's class asks for the `inherited` one.
        """
        members = self.members() if self.members else ()
        for member in members if inherited else reversed(members):
            if name == (member.qualified_name if member.owner and "::" in name else member.name):
                return member
        names = ", ".join(self.field_names()) or "none that can be read"
        raise NoFieldError(f"{self.type.name} has no field {name}; it has {names}")

    def field(self, name: str, *, inherited: bool = False) -> Value:
        """The value of one field, as `member` finds it. No other is read."""
        return self.member(name, inherited=inherited).read()

    def fields(self) -> list[Variable]:
        """Every field, read now."""
        return [Variable(member.name, member.read()) for member in self._members()]

    def children(self, start: int, count: int) -> list[Variable]:
        """A page of the fields. One that cannot be read is Unavailable."""
        return [Variable(each.name, _attempt(each.read)) for each in self._members()[start : start + count]]

    def _members(self) -> Sequence[Member]:
        members = self.members() if self.members else ()
        visible = {member.name: member for member in members}
        if len(visible) == len(members):
            return members
        return [
            each._replace(name=each.qualified_name) if each.owner and visible[each.name] is not each else each
            for each in members
        ]


class Enum(NamedTuple):
    """A member of an enum. It shows as its name."""

    name: str
    instance: Object
    """Has its type, address and fields. In .NET the one field is `value__`, the number."""


Value = Union[bool, int, float, Literal, Character, String, Array, Object, Enum, Unavailable, None]
"""None is a value that the compiler has not kept at this place: it shows as `<optimized out>`."""


class Summary(NamedTuple):
    """The view of an object that stands for one value, such as a box or a StringBuilder."""

    value: Value
    is_bare: bool = True
    """Whether the value shows alone, without the name of the object's type."""
    is_subclass: bool = False
    """Whether the object is itself that number or string, since its class derives from theirs."""


class Items(NamedTuple):
    """The view of a list, set or queue, in the order in which the program would go through it."""

    length: int
    read_from: Callable[[int], Iterator[Value]]
    """Gives the elements from a position on. It raises TargetError if they do not fit the length."""


class Entries(NamedTuple):
    """The view of a map, in the order in which the program would go through it."""

    length: int
    read_from: Callable[[int], Iterator[tuple[Value, Value]]]
    """Gives keys and values from a position on. It raises TargetError if they do not fit the length."""
    likely: Callable[[str | int], Iterator[tuple[Value, Value]]] | None = None
    """Gives the few entries among which a key's hash would put it."""
    is_hashed_as_expected: Callable[[str | int], bool] | None = None
    """Whether a key of the same type as the first one can be nowhere but among the `likely` entries."""


View = Union[Summary, Items, Entries]
"""What an object means to the program, as opposed to the fields in which it keeps that."""

JAVA, DOTNET, JS = "java", "dotnet", "js"

BEING_MOVED = Unavailable("being moved by the collector")
DELETED_HANDLE = Unavailable("deleted")

NULL = Literal("null", Meaning.NULL)
EMPTY_NULLABLE = EmptyNullable(*NULL)

_FLOAT32_DIGITS = 9
_MAX_BASES = 1000


def meaning_of(value: Value) -> str | None:
    """The `Meaning` of a value that is some language's null, true or false."""
    return value.meaning if isinstance(value, Literal) else None


def unreadable(error: TargetError) -> Unavailable:
    """What stands for a value whose read has failed."""
    if isinstance(error, UnavailableError):
        return Unavailable(error.reason)
    if isinstance(error, NotInCoreError):
        return Unavailable("not in the core")
    if isinstance(error, UnreadableMemoryError):
        return Unavailable("unreadable memory")
    return Unavailable("cannot be decoded")


def _attempt(read: Callable[[], Value]) -> Value:
    try:
        return read()
    except TargetError as error:
        return unreadable(error)


def signed(bits: int, size: int) -> int:
    """The signed integer that so many bytes hold."""
    if bits < 1 << 8 * size - 1:
        return bits
    number = Negative(bits - (1 << 8 * size))
    number.size = size
    return number


def float32(bits: int) -> float:
    """The shortest decimal that names this single-precision number: 0.1, not 0.10000000149011612."""
    data = pack("<I", bits & 0xFFFFFFFF)
    exact: float = unpack("<f", data)[0]
    for digits in range(1, _FLOAT32_DIGITS + 1):
        short = float(f"{exact:.{digits}g}")
        try:
            if pack("<f", short) == data:
                return Single(short)
        except OverflowError:
            continue
    return Single(exact)


def float64(bits: int) -> float:
    value: float = unpack("<d", pack("<Q", bits))[0]
    return value


class Variable(NamedTuple):
    """An argument, local, field or element, with its value."""

    name: str
    value: Value


class Slot(NamedTuple):
    """One labelled word of a frame, or one GC root."""

    place: int | str
    """An address, or the name of a register."""
    word: int | None
    label: str
    value: Value = None
    """What the word means, if that adds something."""
