"""Python's objects as values."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from functools import cached_property, partial
from itertools import islice
from typing import NamedTuple, TypeVar, Union

from mixbt.languages.causes import text_of
from mixbt.languages.python.library import enum_member, is_enum_class
from mixbt.languages.python.spelling import FALSE, INDEXING, LANGUAGE, NONE, TRUE
from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError, UnavailableError
from mixbt.model.values import (
    Array,
    Entries,
    Items,
    Literal,
    ManagedType,
    Member,
    Object,
    String,
    Summary,
    Value,
    View,
    float64,
)
from mixbt.runtimes.common.caches import per_stop
from mixbt.runtimes.common.fallbacks import on_error, or_unavailable
from mixbt.runtimes.common.lists import follow
from mixbt.runtimes.python.heap import dicts, ordered
from mixbt.runtimes.python.heap.c_types import DESCRIBERS, Described, Describer
from mixbt.runtimes.python.layout.releases import OB_SIZE
from mixbt.runtimes.python.vm import Vm

_HEAP_TYPE, _TYPE_SUBCLASS = 1 << 9, 1 << 31
_OBJECT_MEMBERS = (6, 16)
"""T_OBJECT and T_OBJECT_EX: the kinds of declared field that hold an object."""
_DEQUE, _QUEUE = "collections.deque", "_queue.SimpleQueue"
_PLAIN_WORDS = 4
"""An instance has a header of two words, and perhaps pointers to its dict and its weak references."""
_DIGIT_BITS = 30
_MAX_DIGITS = 476
"""Python refuses to print larger numbers."""
_MAX_ATTRIBUTES = 100_000
_WITNESSES = 3
"""How many of a dict's first keys may prove how strings are hashed."""
_Item = TypeVar("_Item")
_Reader = Callable[[int, ManagedType], Union[Value, View]]


class Kind(NamedTuple):
    """What is known of one type."""

    type: ManagedType
    lineage: list[int]
    """The type, and then its bases."""
    builtin: int | None
    """The first of those whose contents can be read."""
    read: _Reader | None
    describe: Describer | None
    is_opaque: bool
    """Whether its instances have neither a dict nor a declared field that holds an object."""
    hides_state: bool
    """Whether they are larger than that explains, so that one with no fields is not empty."""
    is_enum: bool


class Objects:
    def __init__(self, vm: Vm) -> None:
        self.vm, self._target = vm, vm.target

    def value_at(self, address: int) -> Value:
        vm = self.vm
        if address in self._constants:
            return self._constants[address]
        if address % WORD or not vm.memory.u64(address):
            raise TargetError(f"there is no live object at {address:#x}")
        kind = self.kind(vm.type_of(address))
        value = self._of_kind(address, kind)
        return enum_member(value) if kind.is_enum and isinstance(value, Object) else value

    def _of_kind(self, address: int, kind: Kind) -> Value:
        members = partial(self._members, address, kind)
        if kind.describe:
            return _described(kind.type, address, members, partial(kind.describe, self.vm, address))
        if kind.read is None:
            is_opaque = kind.is_opaque or (kind.hides_state and not members())
            return Object(kind.type, address, None if is_opaque else members)
        read = partial(kind.read, address, kind.type)
        if kind.builtin == kind.lineage[0]:
            contents = read()
            if not isinstance(contents, (Summary, Items, Entries)):
                return contents
        return Object(kind.type, address, members, lambda: _as_view(read()))

    @or_unavailable
    def value_or_reason(self, address: int) -> Value:
        return self.value_at(address)

    def namespace(self, address: int) -> list[tuple[str, int]]:
        """The names in a dict, with the addresses of their values. Any other mapping gives none."""
        is_dict = self.kind(self.vm.type_of(address)).builtin == self.vm.symbol("PyDict_Type")
        return self._named(dicts.dict_pairs(self.vm, address)) if is_dict else []

    def attribute(self, address: int, name: str) -> Value:
        """One entry of an object's dict, or None."""
        pairs = islice(dicts.attribute_pairs(self.vm, address), _MAX_ATTRIBUTES)
        return next((self.value_at(value) for key, value in pairs if self._key_name(key) == name), None)

    def attributes(self, address: int) -> dict[str, int]:
        """The addresses of all that an object's dict holds."""
        return dict(self._named(dicts.attribute_pairs(self.vm, address)))

    def globals(self, name: str, address: int, hidden: Collection[str] = ()) -> Object:
        """The names in a module's dict, as the fields of one object."""
        found = [(each, value) for each, value in self.namespace(address) if each not in hidden]
        return Object(ManagedType(name, LANGUAGE), None, partial(self._as_members, found))

    @per_stop
    def kind(self, address: int) -> Kind:
        vm = self.vm
        if not vm.field(vm.type_of(address), "type", "flags") & _TYPE_SUBCLASS:
            raise TargetError(f"there is no type at {address:#x}")
        lineage = list(follow(address, lambda each: vm.field(each, "type", "base"), "a list of base classes"))
        read_base = (lambda: self.kind(lineage[1]).type) if lineage[1:] else None
        builtin, read = next(((each, read) for each in lineage if (read := self._reader(each))), (None, None))
        describe = next(filter(None, map(self._describer, lineage)), None)
        declared = sum(slot.kind in _OBJECT_MEMBERS for each in lineage for slot in vm.slots(each))
        is_opaque = not dicts.has_attributes(vm, address) and not declared
        hides_state = vm.field(address, "type", "basicsize") > (_PLAIN_WORDS + declared) * WORD
        is_plain_class = vm.is_exactly(address, "PyType_Type") or vm.symbol("PyType_Type") in lineage
        is_enum = not is_plain_class and is_enum_class(self.kind(vm.type_of(address)).type)
        managed = ManagedType(vm.type_name(address), LANGUAGE, read_base, indexing=INDEXING)
        return Kind(managed, lineage, builtin, read, describe, is_opaque, hides_state, is_enum)

    def type_name(self, address: int) -> str:
        """The name of an object's type."""
        return self.kind(self.vm.type_of(address)).type.name

    def _reader(self, type_address: int) -> _Reader | None:
        """What reads the contents of this very type. Types that are not exported are known by their names."""
        if type_address in self._readers:
            return self._readers[type_address]
        return {_DEQUE: self._deque, _QUEUE: self._queue}.get(self.vm.type_name(type_address))

    def _describer(self, type_address: int) -> Describer | None:
        """A class of the program's own may have such a name too, but is on the heap and has no dot in it."""
        name = self.vm.type_name(type_address)
        is_c_type = "." in name or not self.vm.field(type_address, "type", "flags") & _HEAP_TYPE
        return DESCRIBERS.get(name) if is_c_type else None

    @cached_property
    def _constants(self) -> dict[int, Value]:
        names = {"_Py_NoneStruct": NONE, "_Py_TrueStruct": TRUE, "_Py_FalseStruct": FALSE}
        return {self.vm.symbol(name): value for name, value in names.items()}

    @cached_property
    def _readers(self) -> dict[int, _Reader]:
        readers: dict[str, _Reader] = {
            "Long": self._int,
            "Float": self._float,
            "Complex": self._complex,
            "Unicode": self._str,
            "Bytes": self._bytes,
            "ByteArray": self._bytearray,
            "Tuple": self._tuple,
            "List": self._list,
            "Dict": self._dict,
            "ODict": self._ordered_dict,
            "Set": self._set,
            "FrozenSet": self._set,
            "Type": self._class,
            "Module": self._module,
        }
        return {self.vm.symbol(f"Py{name}_Type"): reader for name, reader in readers.items()}

    def _named(self, pairs: dicts.Pairs) -> list[tuple[str, int]]:
        bounded = islice(pairs, _MAX_ATTRIBUTES)
        return [(name, value) for key, value in bounded if (name := self._key_name(key)) is not None]

    @per_stop
    def _key_name(self, key: int) -> str | None:
        """None for a key that is no string. The instances of a class share their keys."""
        return self.vm.text(key) if self.vm.is_exactly(key, "PyUnicode_Type") else None

    def _members(self, address: int, kind: Kind) -> list[Member]:
        """What `__slots__` declares and what the object's dict holds, and the parts that a few types name."""
        vm = self.vm
        found = []
        if vm.memory.u64(vm.symbol("PyExc_BaseException")) in kind.lineage:
            found.append(("args", vm.field(address, "exception", "args")))
        if kind.builtin == vm.symbol("PyTuple_Type"):
            found += self._tuple_fields(address, kind)
        if vm.symbol("PyType_Type") not in kind.lineage:
            slots = [slot for each in reversed(kind.lineage) for slot in vm.slots(each)]
            found += [
                (name, vm.memory.u64(address + offset))
                for name, holds, offset in slots
                if holds in _OBJECT_MEMBERS and name != "__dict__"
            ]
        found += self._named(dicts.attribute_pairs(vm, address))
        return self._as_members(found)

    def _as_members(self, found: list[tuple[str, int]]) -> list[Member]:
        return [Member(name, partial(self.value_or_reason, value)) for name, value in found if value]

    def _tuple_fields(self, address: int, kind: Kind) -> list[tuple[str, int]]:
        """The items of a `namedtuple`, by the names that its class lists."""
        vm = self.vm
        for each in kind.lineage:
            names = self.attributes(each).get("_fields")
            if names and vm.is_exactly(names, "PyTuple_Type"):
                start = address + vm.offset("tuple", "items")
                pairs = zip(vm.tuple_items(names), range(self._length(address)))
                return [(vm.text(name), vm.memory.u64(start + index * WORD)) for name, index in pairs]
        return []

    def _int(self, address: int, _: ManagedType) -> int:
        vm = self.vm
        tag = vm.memory.i64(address + OB_SIZE)
        count, is_negative = (abs(tag), tag < 0) if vm.minor < 12 else (tag >> 3, tag & 3 == 2)
        if count > _MAX_DIGITS:
            raise UnavailableError(f"an int of about {count * _DIGIT_BITS:,} bits")
        digits = memoryview(vm.memory.read(address + vm.offset("int", "digits"), 4 * count)).cast("I")
        value = sum(digit << _DIGIT_BITS * index for index, digit in enumerate(digits))
        return -value if is_negative else value

    def _float(self, address: int, _: ManagedType) -> float:
        return float64(self.vm.field(address, "float", "value"))

    def _complex(self, address: int, _: ManagedType) -> Literal:
        parts = self.vm.memory.words(address + self.vm.offset("float", "value"), 2)
        return Literal(repr(complex(*map(float64, parts))))

    def _str(self, address: int, kind: ManagedType) -> String:
        return String(kind, address, self._length(address), partial(self.vm.text, address))

    def _bytes(self, address: int, kind: ManagedType) -> Array:
        return self._octets(address, kind, address + self.vm.offset("bytes", "data"))

    def _bytearray(self, address: int, kind: ManagedType) -> Array:
        return self._octets(address, kind, self.vm.field(address, "bytearray", "start"))

    def _tuple(self, address: int, kind: ManagedType) -> Array:
        return self._references(address, kind, address + self.vm.offset("tuple", "items"))

    def _list(self, address: int, kind: ManagedType) -> Array:
        return self._references(address, kind, self.vm.field(address, "list", "items"))

    def _dict(self, address: int, _: ManagedType) -> Entries:
        return self._entries(address, dicts.dict_pairs)

    def _ordered_dict(self, address: int, _: ManagedType) -> Entries:
        return self._entries(address, ordered.ordered_pairs)

    def _entries(self, address: int, pairs_of: Callable[[Vm, int], dicts.Pairs]) -> Entries:
        length = self._length(address)

        def read_from(start: int) -> Iterator[tuple[Value, Value]]:
            for key, value in _counted(pairs_of(self.vm, address), start, length):
                yield self.value_or_reason(key), self.value_or_reason(value)

        def likely(wanted: str | int) -> Iterator[tuple[Value, Value]]:
            from mixbt.runtimes.python.heap.hashes import hash_of

            if is_hashed_as_expected(wanted):
                for key, value in dicts.pairs_with_hash(self.vm, address, hash_of(self.vm, wanted)):
                    yield self.value_or_reason(key), self.value_or_reason(value)

        @on_error(False)
        def is_hashed_as_expected(wanted: str | int) -> bool:
            from mixbt.runtimes.python.heap.hashes import is_as_cached

            keys = (key for key, _ in islice(dicts.dict_pairs(self.vm, address), _WITNESSES))
            strings = (key for key in keys if self.vm.is_exactly(key, "PyUnicode_Type"))
            return isinstance(wanted, int) or any(is_as_cached(self.vm, key) for key in strings)

        return Entries(length, read_from, likely, is_hashed_as_expected)

    def _set(self, address: int, _: ManagedType) -> Items:
        return self._items(address, self._length(address, self.vm.offset("set", "used")), dicts.set_keys)

    def _deque(self, address: int, _: ManagedType) -> Items:
        return self._items(address, self._length(address), ordered.deque_items)

    def _queue(self, address: int, _: ManagedType) -> Items:
        length, item = ordered.queue_items(self.vm, address)
        return Items(length, lambda start: map(self.value_or_reason, map(item, range(start, length))))

    def _items(self, address: int, length: int, items_of: Callable[[Vm, int], Iterator[int]]) -> Items:
        items = partial(items_of, self.vm, address)
        return Items(length, lambda start: map(self.value_or_reason, _counted(items(), start, length)))

    def _module(self, address: int, _: ManagedType) -> Summary:
        name = dict(self.namespace(self.vm.field(address, "module", "dict"))).get("__name__")
        return Summary(Literal(f"module {(name and text_of(self.value_at(name))) or '?'}"))

    def _class(self, address: int, _: ManagedType) -> Summary:
        return Summary(Literal(f"class {self.kind(address).type.name}"))

    def _octets(self, address: int, kind: ManagedType, start: int) -> Array:
        return Array(kind, address, self._length(address), lambda index: self.vm.memory.u8(start + index))

    def _references(self, address: int, kind: ManagedType, start: int) -> Array:
        read = self.vm.memory.u64
        return Array(
            kind, address, self._length(address), lambda index: self.value_at(read(start + index * WORD))
        )

    def _length(self, address: int, offset: int = OB_SIZE) -> int:
        length = self.vm.memory.i64(address + offset)
        if length < 0:
            raise TargetError(f"the object at {address:#x} has a negative length")
        return length


def _described(
    kind: ManagedType, address: int, declared: Callable[[], list[Member]], describe: Callable[[], Described]
) -> Object:
    def members() -> list[Member]:
        fields = describe().fields
        return [*(Member(name, partial(fields.__getitem__, name)) for name in fields), *declared()]

    return Object(kind, address, members, lambda: Summary(Literal(describe().text), is_bare=False))


def _as_view(contents: Value | View) -> View:
    """The view of an object whose class is, or derives from, one that can be read."""
    if isinstance(contents, (Summary, Items, Entries)):
        return contents
    if isinstance(contents, Array):
        return Items(contents.length, lambda start: map(contents.element, range(start, contents.length)))
    return Summary(contents, is_bare=False, is_subclass=True)


def _counted(items: Iterator[_Item], start: int, length: int) -> Iterator[_Item]:
    """The items from a position on. TargetError if there are not as many as the collection says."""
    count = 0
    for count, item in enumerate(islice(items, length + 1), 1):
        if start < count <= length:
            yield item
    if count != length:
        raise UnavailableError("being changed")
