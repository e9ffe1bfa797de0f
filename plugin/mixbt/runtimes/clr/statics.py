"""The static fields of classes, of each instance of a generic class, and of each thread."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, partial
from itertools import islice
from typing import NamedTuple

from mixbt.formats.dotnet import signatures
from mixbt.formats.dotnet.metadata import TYPE_DEF
from mixbt.formats.dotnet.signatures import TypeSignature
from mixbt.languages.dotnet import generics
from mixbt.languages.statics import not_initialised, only_class
from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError, UnavailableError
from mixbt.model.log import dropping
from mixbt.model.values import (
    DOTNET,
    NULL,
    Entries,
    ManagedType,
    Member,
    Object,
    String,
    Unavailable,
    Value,
    unreadable,
)
from mixbt.process.target import Target
from mixbt.runtimes.clr.heap.loaded_types import MAX_INSTANTIATIONS, LoadedTypes, Scope
from mixbt.runtimes.clr.heap.modules import Modules
from mixbt.runtimes.clr.heap.static_blocks import Bases, Blocks, ModuleBlocks
from mixbt.runtimes.clr.heap.type_system import CANON, MAX_TYPE_DEPTH, Type, TypeSystem
from mixbt.runtimes.clr.heap.values import (
    FIELD_DESC,
    FIELD_OFFSET_BITS,
    FIELD_ROW_MASK,
    Shape,
    Values,
    managed_type,
    read_value,
    source_name,
)
from mixbt.runtimes.clr.layout.discovery import Layout
from mixbt.runtimes.clr.stack.threads import Threads
from mixbt.runtimes.common.caches import per_stop

_IS_STATIC, _IS_THREAD_STATIC, _IS_IN_IMAGE = 1 << 24, 1 << 25, 1 << 26
_THREAD_WORDS, _WITNESSES = 160, 8
_LISTED_INSTANCES = 10
_EACH_THREAD = ManagedType("ThreadStatic", DOTNET, is_struct=True)
_NOT_INITIALISED = Unavailable("not initialised")
_UNUSED = Unavailable("not used on this thread")


class _Stored(NamedTuple):
    """What a FieldDesc says of a static field."""

    flags: int
    element: int
    offset: int

    @property
    def is_reference(self) -> bool:
        return self.element in (signatures.CLASS, signatures.VALUETYPE)


class Statics:
    def __init__(
        self, target: Target, layout: Layout, types: TypeSystem, values: Values, threads: Threads
    ) -> None:
        self._target, self._memory = target, target.memory
        self._types, self._values, self._threads = types, values, threads
        self._modules = Modules(target.memory, layout)
        self._loaded = LoadedTypes(target, types)
        self._blocks = ModuleBlocks(types) if types.major == 8 else Blocks(types)

    def statics_of(self, name: str, sp: int | None = None) -> Object:
        """The statics of a class. `sp` is in the stack of the thread whose own ones are wanted."""
        definition, arguments = generics.split(name)
        owner = self._class(definition)
        if owner.is_generic:
            owner = self._instance(owner, definition, arguments)
        members = list(self._members(owner, sp))
        return Object(managed_type(owner), None, lambda: members)

    def _class(self, name: str) -> Type:
        # A name in the class library needs no other assembly's file.
        found = self._types_in(self._modules.core_library).get(name) or self.types_by_name().get(name, [])
        return only_class(name, found)

    def _instance(self, generic: Type, definition: str, arguments: list[str]) -> Type:
        """The loaded instance that the arguments mean. They may be left out if there is only one."""
        loaded = [
            each for each in self._instances().get((generic.module, generic.row), ()) if _is_closed(each)
        ]
        wanted = generics.joined(definition, arguments)
        found = [each for each in loaded if each.name == wanted] or [
            each for each in loaded if not arguments or generics.fits(wanted, each.name)
        ]
        names = sorted({each.name for each in found or loaded})
        if names and (not found or len(names) > 1):
            problem = "could be more than one class" if found else "is not loaded"
            listed = ", ".join(names[:_LISTED_INSTANCES]) + "..." * (len(names) > _LISTED_INSTANCES)
            raise TargetError(f"the class {wanted} {problem}; there are {listed}")
        return only_class(wanted, found)

    @per_stop
    def _instances(self) -> dict[tuple[int, int], list[Type]]:
        """The instances of generic classes, by the module and row of their definition."""
        found: dict[tuple[int, int], list[Type]] = {}
        for module in self._modules:
            for handle in islice(self._loaded.instantiations(module), MAX_INSTANTIATIONS):
                with dropping(TargetError):
                    if (each := self._types.type(handle)).is_generic:
                        found.setdefault((each.module, each.row), []).append(each)
        return found

    @per_stop
    def types_by_name(self) -> dict[str, list[Type]]:
        found: dict[str, list[Type]] = {}
        for module in self._modules:
            with dropping(TargetError):
                for name, types in self._types_in(module).items():
                    found.setdefault(name, []).extend(types)
        return found

    @per_stop
    def _types_in(self, module: int) -> dict[str, list[Type]]:
        metadata = self._types.assemblies.of(module).metadata
        found: dict[str, list[Type]] = {}
        for row, loaded in self._loaded.defined_in(module, metadata.counts[TYPE_DEF]):
            found.setdefault(metadata.type_name(TYPE_DEF, row), []).append(loaded)
        return found

    def _places(self, owner: Type) -> dict[int, _Stored]:
        """The FieldDescs of statics, by row. They follow those of instance fields. Constants have none."""
        metadata = owner.assembly.metadata
        count = sum(metadata.constant(row) is None for row, _, _ in metadata.static_fields(owner.row))
        first = len(list(metadata.instance_fields(owner.row)))
        descs = self._types.offsets.field(owner.ee_class, "EEClass", "FieldDescList")
        places = {}
        for index in range(first, first + count):
            flags, place = self._memory.unpack(FIELD_DESC, descs + index * FIELD_DESC.size)
            places[flags & FIELD_ROW_MASK] = _Stored(flags, *divmod(place, 1 << FIELD_OFFSET_BITS))
        return places

    def _members(self, owner: Type, sp: int | None) -> Iterator[Member]:
        metadata, places = owner.assembly.metadata, self._places(owner)
        is_stored = any(not place.flags & (_IS_THREAD_STATIC | _IS_IN_IMAGE) for place in places.values())
        bases = self._blocks.of_process(owner) if is_stored else Bases(has_run_initialiser=True)
        if not bases.has_run_initialiser and metadata.has_method(owner.row, ".cctor"):
            raise not_initialised(owner.name)
        for row, name, blob in metadata.static_fields(owner.row):
            signature = signatures.parse_field(blob)
            shape = self._values.shape(signature, Scope(owner))
            if (data := metadata.constant(row)) is not None:
                yield Member(name, partial(self._constant, signature, shape, data))
                continue
            place = places.get(row & FIELD_ROW_MASK)
            if place is None or not place.flags & _IS_STATIC:
                raise TargetError(f"the fields of {owner.name} do not match its metadata")
            if place.flags & _IS_THREAD_STATIC:
                yield Member(source_name(name), partial(self._thread_static, owner, shape, place, sp))
            else:
                yield Member(source_name(name), partial(self._stored, bases, shape, place, _NOT_INITIALISED))

    def _stored(self, bases: Bases, shape: Shape, place: _Stored, absent: Unavailable) -> Value:
        if place.flags & _IS_IN_IMAGE:
            return Unavailable("kept in the assembly's file")
        base, offset = bases.references if place.is_reference else bases.primitives, place.offset
        if not base:
            return absent
        if place.element == signatures.VALUETYPE:
            box = self._memory.u64(base + offset)
            if not box:
                return absent
            shape, base, offset = self._values.shape_of(self._types.type_of(box)), box, WORD
        return read_value(self._values.or_scalar(shape, place.element), self._values.load, base + offset)

    def _thread_static(self, owner: Type, shape: Shape, place: _Stored, sp: int | None) -> Value:
        """The value of the thread that `sp` is in. With none, a map from each thread's id to its own."""

        def value_of(thread: int) -> Value:
            return self._stored(self._blocks.of_thread(owner, thread + self._link), shape, place, _UNUSED)

        try:
            threads = list(self._threads.with_target_ids())
            for thread, _ in threads:
                if sp is not None and self._threads.holds(thread, sp):
                    return value_of(thread)
            pairs = [
                (tid, value) for thread, tid in threads if tid and (value := value_of(thread)) != _UNUSED
            ]
        except TargetError as error:
            return unreadable(error)
        return Object(
            _EACH_THREAD, None, tuple, lambda: Entries(len(pairs), lambda start: iter(pairs[start:]))
        )

    @cached_property
    def _link(self) -> int:
        """Where a Thread leads to its statics. Few releases say, so it is found by what it leads to."""
        self._types.collector.check_at_rest()
        for thread, _ in islice(self._threads.all(), _WITNESSES):
            for link in range(0, WORD * _THREAD_WORDS, WORD):
                with dropping(TargetError):
                    if self._blocks.is_link(thread + link, thread):
                        return link
        raise UnavailableError("no thread shows where thread statics are kept", "its place is not known")

    def _constant(self, signature: TypeSignature, shape: Shape, data: bytes) -> Value:
        if not shape.is_reference:
            return shape.read(lambda address, size, is_reference=False: int.from_bytes(data, "little"), 0)
        # A null is four zero bytes.
        if signature.element != signatures.STRING or data == bytes(4):
            return NULL
        (string,) = self._types_in(self._modules.core_library)["System.String"]
        return String(
            managed_type(string),
            0,
            len(data) // 2,
            lambda count: data[: 2 * count].decode("utf-16-le", "replace"),
        )


def _is_closed(kind: Type, depth: int = 0) -> bool:
    """Whether a type has no type variable in it, nor the stand-in that shared code has for one."""
    if depth > MAX_TYPE_DEPTH or kind.element_type in (signatures.VAR, signatures.MVAR) or kind.name == CANON:
        return False
    return all(_is_closed(inner, depth + 1) for inner in ((kind.held,) if kind.is_array else kind.arguments))
