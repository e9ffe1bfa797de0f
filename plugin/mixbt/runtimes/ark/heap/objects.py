"""Tagged values and the objects that they refer to (ets_runtime: js_tagged_value.h, js_object.h)."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import isfinite, isnan
from struct import pack

from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.model.log import dropping
from mixbt.model.values import (
    BEING_MOVED,
    JS,
    NULL,
    Array,
    Literal,
    ManagedType,
    Member,
    Object,
    String,
    Unavailable,
    Value,
    View,
    float64,
)
from mixbt.process.target import Target
from mixbt.runtimes.ark.heap import collections
from mixbt.runtimes.ark.layout.releases import FUNCTION_METHOD, RELEASES, Release
from mixbt.runtimes.common.caches import per_stop
from mixbt.runtimes.common.fallbacks import or_unavailable

UNDEFINED = 2
_NULL = 3
HOLE = 5
_SPECIAL: dict[int, Value] = {
    UNDEFINED: Literal("undefined"),
    _NULL: NULL,
    HOLE: Literal("<hole>"),
    6: False,
    7: True,
    10: Literal("<exception>"),
}
_STRING_TYPE = ManagedType("string", JS)
_ACCESSOR = Literal("<accessor>")
_OTHER_LAYOUT = Unavailable("in a layout that is not known")
_NAMELESS_FUNCTION = Unavailable("a function whose name cannot be read")
_FORWARDED = 2  # mem/mark_word.h
_TAG_SHIFT = 48
_INT_TAG = 0xFFFF
_ADDRESS_MASK = (1 << _TAG_SHIFT) - 1
_LOWEST_OBJECT = 4096
_EXACT_INTEGERS = 1 << 53
_U32 = (1 << 32) - 1

LENGTH = 8
DATA = 16
"""Of arrays, strings and bigints."""
_PROPERTIES, _ELEMENTS, _ARRAY_LENGTH = 16, 24, 32
_SECOND = 24
"""A tree string's second half, or a slice's start."""
_TYPED_ARRAY_NAME = 40
_BIGINT_SIGN = 12
_SYMBOL_DESCRIPTION = _BOX_VALUE = 8
_DICTIONARY_HEADER, _DICTIONARY_ENTRY = 4, 3
_IS_ACCESSOR = 1 << 3
_REPRESENTATION_SHIFT, _RAW_INT, _RAW_DOUBLE = 5, 1, 2

_MAX_DICTIONARY_WORDS = 1 << 18
_MAX_BIGINT_DIGITS = 256
_MAX_STRING_PIECES = 1 << 18
_MAX_NAME = 256
_MAX_NESTED_SCOPES = 64


def is_pointer(word: int) -> bool:
    return _LOWEST_OBJECT <= word <= _ADDRESS_MASK and not word % WORD


def tagged_int(word: int) -> int | None:
    return _signed(word) if word >> _TAG_SHIFT == _INT_TAG else None


def _signed(word: int) -> int:
    return (word & _U32) - ((word & 1 << 31) << 1)


def _number(bits: int) -> Value:
    number = float64(bits)
    if isfinite(number):
        # JS has one type of number: 42.0 is 42.
        return int(number) if number.is_integer() and 0 < abs(number) < _EXACT_INTEGERS else number
    if isnan(number):
        return Literal("NaN")
    return Literal("Infinity" if number > 0 else "-Infinity")


class Heap:
    """Objects can be read once `recognise` has been shown a function."""

    def __init__(self, target: Target) -> None:
        self.release: Release | None = None
        self.name_in_bytecode: Callable[[int], str | None] = lambda _: None
        """Most JS functions have no `name` property until it is asked for."""
        self.is_native: Callable[[int], bool] = lambda _: False
        self._target, self._memory = target, target.memory
        self._class_names: dict[int, str] = target.stop_cache()

    def recognise(self, function: int) -> bool:
        """Whether this is a function. The first one tells the release, by the types in its hidden classes."""
        for release in (self.release,) if self.release else RELEASES:
            kind = self._type(function, release)
            if kind is not None and (kind in release.types.functions or kind == release.types.proxy):
                with dropping(TargetError):
                    method = self._type(self._memory.u64(function + FUNCTION_METHOD), release)
                    if method == release.types.method and (
                        self.release or self._has_names(function, release)
                    ):
                        self.release = release
                        return True
        return False

    def _has_names(self, function: int, release: Release) -> bool:
        """Reading a function's properties proves where their names are, and the type of a string."""
        return all(self._is_key(key, release) for key, _, _ in self._properties(function, release))

    def value(self, word: int) -> Value:
        tag = word >> _TAG_SHIFT
        if tag == _INT_TAG:
            return _signed(word)
        if tag:
            return _number(word - (1 << _TAG_SHIFT))
        if word in _SPECIAL:
            return _SPECIAL[word]
        if not is_pointer(word):
            return None
        return _OTHER_LAYOUT if self.release is None else self._object_or_reason(word)

    @per_stop
    @or_unavailable
    def _object_or_reason(self, address: int) -> Value:
        assert self.release is not None
        return self._object(address, self.release)

    def function_name(self, function: int) -> str | None:
        with dropping(TargetError):
            if name := self.name_in_bytecode(function):
                return name
            if self.release and self.recognise(function):
                return self._text(self._property(function, "name", self.release), self.release)
        return None

    def own_environment(self, function: int, environment: int) -> Sequence[int]:
        """The variables of the outermost environment that a call has made, given its innermost one."""
        release, memory = self.release, self._memory
        outer = memory.u64(function + release.environment) if release else environment
        for _ in range(_MAX_NESTED_SCOPES):
            if release is None or environment == outer or self._type(environment, release) is None:
                break
            length = min(memory.u32(environment + LENGTH), _MAX_DICTIONARY_WORDS)
            words = memory.words(environment + DATA, length)[release.parent_environment :]
            if words[:1] == (outer,):
                return words[2:]
            environment = words[0] if words else outer
        return ()

    def _type(self, word: int, release: Release) -> int | None:
        """The number of an object's type.

        None unless it has a hidden class: dead slots dangle, and collections move objects.
        """
        if not is_pointer(word):
            return None
        memory = self._memory
        try:
            hidden_class = self._class_of(word)
            if memory.u8(self._class_of(hidden_class) + release.class_bits) != release.types.hidden_class:
                return None
            return memory.u8(hidden_class + release.class_bits)
        except TargetError:
            return None

    def _class_of(self, address: int) -> int:
        hidden_class = self._memory.u64(address) & _ADDRESS_MASK
        if not is_pointer(hidden_class):
            raise TargetError(f"there is no object at {address:#x}")
        return hidden_class

    def _object(self, address: int, release: Release) -> Value:
        kind, types = self._type(address, release), release.types
        if kind is None:
            return BEING_MOVED if self._memory.u64(address) % WORD == _FORWARDED else None
        if self._is_string(kind, release):
            length = self._memory.u32(address + LENGTH) >> 2
            return String(_STRING_TYPE, address, length, partial(self._characters, address, release))
        if kind in types.functions:
            return self._function(address, release)
        if kind == types.array:
            if self._property(address, "length", release) == HOLE:
                return _OTHER_LAYOUT
            length = self._memory.u32(address + _ARRAY_LENGTH)
            return Array(
                self._type_of("Array", address, release),
                address,
                length,
                partial(self._element, address, release),
            )
        if kind == types.bigint:
            return self._bigint(address)
        if kind == types.symbol:
            text = self._memory.u64(address + _SYMBOL_DESCRIPTION)
            description = self._text(text, release)
            if description is None and text != UNDEFINED:
                return _OTHER_LAYOUT
            return Literal(f"Symbol({description or ''})")
        if kind == types.proxy:
            return Object(ManagedType("Proxy", JS), address)
        if kind > types.proxy:
            return Object(ManagedType("<internal>", JS), address)
        self._outside_properties(address, release)
        name = self._class_name(address, release)
        if name == "Array" and self._property(address, "length", release) != HOLE:
            # An array, whose type has another number than in the table.
            return _OTHER_LAYOUT
        of = self._type_of(name, address, release)
        # Plain objects, among them the prototypes of classes, are numbered before functions.
        view = partial(self._view, of, address, release) if kind >= types.functions.stop else None
        return Object(of, address, partial(self._members, address, release), view)

    def _view(self, of: ManagedType, address: int, release: Release) -> View | None:
        memory, name = self._memory, collections.class_with_view(of)
        if name is None:
            return None
        if name in ("Map", "Set"):
            return collections.linked_table(memory, address, name == "Map", self.value)

        def is_object(word: int) -> bool:
            kind = self._type(word, release)
            if kind is None:
                raise TargetError(f"there is no typed array at {address:#x}")
            return kind < release.types.proxy

        def number(found: float) -> Value:
            return found if isinstance(found, int) else _number(int.from_bytes(pack("<d", found), "little"))

        has_name = self._text(memory.u64(address + _TYPED_ARRAY_NAME), release) == name
        return collections.typed_array(memory, address, name, is_object, number, has_name=has_name)

    def _function(self, address: int, release: Release) -> Value:
        if name := self.function_name(address):
            return Literal(f"[Function {name}]")
        word = self._property(address, "name", release)
        has_none = self._text(word, release) == "" or not self._is_string(self._type(word, release), release)
        return Literal("[Function anonymous]") if has_none and self.is_native(address) else _NAMELESS_FUNCTION

    def _bigint(self, address: int) -> Value:
        count = self._memory.u32(address + LENGTH)
        if count > _MAX_BIGINT_DIGITS:
            return Object(ManagedType("BigInt", JS), address)
        sign = "-" if self._memory.u8(address + _BIGINT_SIGN) & 1 else ""
        return Literal(f"{sign}{int.from_bytes(self._memory.read(address + DATA, 4 * count), 'little')}n")

    @staticmethod
    def _is_string(kind: int | None, release: Release) -> bool:
        types = release.types
        kinds = (types.flat_string, types.tree_string, types.sliced_string, types.outside_string)
        return kind is not None and kind in kinds

    def _text(self, word: int, release: Release) -> str | None:
        if not self._is_string(self._type(word, release), release):
            return None
        return self._characters(word, release, _MAX_NAME)

    def _characters(self, string: int, release: Release, count: int) -> str:
        memory, types = self._memory, release.types
        units = bytearray()
        # Strings with the span of each that is wanted, the next one last.
        pending = [(string, 0, min(count, memory.u32(string + LENGTH) >> 2))]
        for _ in range(_MAX_STRING_PIECES):
            if not pending:
                return units.decode("utf-16-le", "replace")
            piece, start, end = pending.pop()
            if start >= end:
                continue
            kind, length = self._type(piece, release), memory.u32(piece + LENGTH)
            if not self._is_string(kind, release) or end > length >> 2:
                break
            if kind == types.tree_string:
                first, second = memory.words(piece + DATA, 2)
                split = memory.u32(first + LENGTH) >> 2
                # A tree that has been flattened keeps all its text in its first half.
                if split != length >> 2 and split + (memory.u32(second + LENGTH) >> 2) != length >> 2:
                    break
                pending += [(second, max(start - split, 0), end - split), (first, start, min(end, split))]
            elif kind == types.sliced_string:
                shift = memory.u32(piece + _SECOND) >> release.slice_shift
                pending.append((memory.u64(piece + DATA), start + shift, end + shift))
            else:
                is_flat = kind == types.flat_string
                data = piece + DATA if is_flat else memory.pointer(piece + release.outside_characters)
                if length & 1:
                    units += memory.read(data + 2 * start, 2 * (end - start))
                else:
                    units += memory.read(data + start, end - start).decode("latin-1").encode("utf-16-le")
        raise TargetError(f"the string at {string:#x} is damaged")

    def _element(self, array: int, release: Release, index: int) -> Value:
        elements = self._memory.u64(array + _ELEMENTS)
        kind = self._type(elements, release)
        if kind == release.types.dictionary:
            return self._sparse_element(elements, index)
        if kind not in release.types.tagged_arrays:
            return _OTHER_LAYOUT
        stored = index < self._memory.u32(elements + LENGTH)
        return self.value(self._memory.u64(elements + DATA + index * WORD) if stored else HOLE)

    def _sparse_element(self, table: int, index: int) -> Value:
        word, attributes = self._sparse_elements(table).get(index, (HOLE, 0))
        return _ACCESSOR if attributes & _IS_ACCESSOR else self.value(word)

    @per_stop
    def _sparse_elements(self, table: int) -> dict[int, tuple[int, int]]:
        """Sparse and frozen arrays, such as a template's strings, keep theirs in a NumberDictionary."""
        rows = ((tagged_int(key), word, attributes) for attributes, key, word in self._entries(table))
        return {key: (word, bits) for key, word, bits in rows if key is not None}

    def _indexes(self, address: int, release: Release) -> list[int]:
        """The integer keys of an object."""
        elements = self._memory.u64(address + _ELEMENTS)
        kind = self._type(elements, release)
        if kind == release.types.dictionary:
            return sorted(self._sparse_elements(elements))
        if kind not in release.types.tagged_arrays:
            return []
        length = min(self._memory.u32(elements + LENGTH), _MAX_DICTIONARY_WORDS)
        return [
            index for index, word in enumerate(self._memory.words(elements + DATA, length)) if word != HOLE
        ]

    def _class_name(self, address: int, release: Release) -> str:
        hidden_class = self._class_of(address)
        if hidden_class not in self._class_names:
            prototype = self._prototype(address, release)
            kind = self._type(prototype, release)
            if prototype != _NULL and (kind is None or kind > release.types.proxy):
                raise TargetError(f"the object at {address:#x} has no prototype where its release keeps one")
            constructor = self._property(prototype, "constructor", release)
            unnamed = "<unknown class>" if self.recognise(constructor) else "Object"
            self._class_names[hidden_class] = self.function_name(constructor) or unnamed
        return self._class_names[hidden_class]

    def _type_of(self, name: str, address: int, release: Release) -> ManagedType:
        def base() -> ManagedType | None:
            # A class's prototype is itself laid out as an instance of the base class.
            prototype = self._prototype(address, release)
            if not is_pointer(prototype) or not is_pointer(self._prototype(prototype, release)):
                return None
            return self._type_of(self._class_name(prototype, release), prototype, release)

        return ManagedType(name, JS, base)

    def _prototype(self, address: int, release: Release) -> int:
        return self._memory.u64(self._class_of(address) + release.class_prototype)

    def _members(self, address: int, release: Release) -> Sequence[Member]:
        fields = [
            Member(str(n), partial(self._element, address, release, n))
            for n in self._indexes(address, release)
        ]
        for key, word, attributes in self._properties(address, release):
            name, symbol = self._text(key, release), self.value(key)
            if name is None and isinstance(symbol, Literal):
                name = f"[{symbol.text}]"
            if name is not None and word != HOLE:
                fields.append(Member(name, partial(self._field_value, word, attributes, release)))
        return fields

    def _field_value(self, word: int, attributes: int, release: Release) -> Value:
        if attributes & _IS_ACCESSOR:
            return _ACCESSOR
        representation = attributes >> _REPRESENTATION_SHIFT & 3 if release.has_untagged_fields else 0
        if representation == _RAW_INT:
            return _signed(word)
        return _number(word) if representation == _RAW_DOUBLE else self.value(word)

    def _property(self, address: int, name: str, release: Release) -> int:
        for key, word, _ in self._properties(address, release):
            if self._memory.u32(key + LENGTH) >> 2 == len(name) and self._text(key, release) == name:
                return word
        return HOLE

    def _properties(self, address: int, release: Release) -> Iterator[tuple[int, int, int]]:
        """The key, word and attributes of each own property, in the order of their making."""
        memory, types = self._memory, release.types
        kind = self._type(address, release)
        if kind is None or kind >= types.proxy:
            return
        outside = self._outside_properties(address, release)
        if self._type(outside, release) == types.dictionary:
            yield from self._dictionary(outside, release)
            return
        hidden_class = self._class_of(address)
        # JSHClass::BitField1
        counts = memory.u32(hidden_class + release.class_bits + 4)
        count, first_inline, size = counts & 0x3FF, counts >> 10 & 0x1F, counts >> 15 & 0x7FFF
        names = memory.u64(hidden_class + release.class_prototype + WORD)
        rows = memory.words(names + DATA, 2 * count) if count else ()
        if rows and not self._is_key(rows[0], release):
            raise TargetError(f"the object at {address:#x} has no names where its release keeps them")
        inline = size - first_inline
        for index in range(count):
            start = address + first_inline * WORD if index < inline else outside + DATA - inline * WORD
            yield rows[2 * index], memory.u64(start + index * WORD), rows[2 * index + 1]

    def _outside_properties(self, address: int, release: Release) -> int:
        """The array or dictionary that every JS object has for the properties that do not fit in it."""
        outside, types = self._memory.u64(address + _PROPERTIES), release.types
        if self._type(outside, release) not in (types.dictionary, *types.tagged_arrays):
            raise TargetError(f"the object at {address:#x} is in a layout that is not known")
        return outside

    def _is_key(self, word: int, release: Release) -> bool:
        kind = self._type(word, release)
        return kind == release.types.symbol or self._is_string(kind, release)

    def _entries(self, table: int) -> Iterator[tuple[int, int, int]]:
        """The attributes, key and word in each bucket of a dictionary."""
        length = self._memory.u32(table + LENGTH)
        if length > _MAX_DICTIONARY_WORDS:
            raise TargetError(
                f"the object has more than {_MAX_DICTIONARY_WORDS // _DICTIONARY_ENTRY:,} properties"
            )
        words = self._memory.words(table + DATA, length)
        # The header has the counts of entries and of deleted ones, and then that of buckets.
        buckets = tagged_int(words[2]) if length >= _DICTIONARY_HEADER else None
        if buckets is None or _DICTIONARY_HEADER + buckets * _DICTIONARY_ENTRY != length:
            raise TargetError(f"there is no dictionary at {table:#x}")
        words = words[_DICTIONARY_HEADER:]
        return zip(words[2::_DICTIONARY_ENTRY], words[::_DICTIONARY_ENTRY], words[1::_DICTIONARY_ENTRY])

    def _dictionary(self, table: int, release: Release) -> Iterator[tuple[int, int, int]]:
        # The order is in the upper bits of the attributes.
        for attributes, key, word in sorted(self._entries(table)):
            if is_pointer(key):
                if not self._is_key(key, release):
                    raise TargetError(f"the dictionary at {table:#x} has a key that is no name")
                boxed = self._type(word, release) == release.types.property_box
                yield key, self._memory.u64(word + _BOX_VALUE) if boxed else word, attributes & _IS_ACCESSOR
