"""MethodTables and TypeDescs (vm/methodtable.h; RuntimeTypeSystem.md)."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from mixbt.formats.dotnet import signatures
from mixbt.formats.dotnet.metadata import GENERIC_PARAM, TYPE_DEF
from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError, UnreadableMemoryError
from mixbt.model.log import dropping
from mixbt.model.values import Object
from mixbt.process.target import Target
from mixbt.runtimes.clr.heap.collector import Collector
from mixbt.runtimes.clr.layout.assemblies import Assemblies, Assembly, base_name
from mixbt.runtimes.clr.layout.discovery import Layout
from mixbt.runtimes.clr.layout.offsets import Offsets
from mixbt.runtimes.common.caches import per_stop

CANON = "System.__Canon"
"""Stands for any reference type in code that several instantiations share."""
NAMES = "the names of some .NET methods and types"
"""What users lose if a type or a method fails its check."""
MAX_TYPE_DEPTH = 32
MAX_TYPE_NAME = 4096

_OWNER_COLUMN = 2
_TYPE_DESC = 2
_CANONICAL_TAGS = 3
_HAS_COMPONENT_SIZE = 1 << 31
_GENERICS_MASK = 0x30
_CATEGORY_MASK, _VALUE_TYPE, _ARRAY, _SINGLE_DIMENSION = 0xC0000, 0x40000, 0x80000, 0x20000
_ARRAY_BASE_SIZE = 24
_MAX_RANK = 32
MAX_TYPE_ARGUMENTS = 256
# .NET 8: MethodTable::WFLAGS2_ENUM.
_HAS_MODULE_OVERRIDE, _EARLIER_SLOTS, _HAS_INTERFACE_MAP = 0x10, 0x0F, 0x02
_VTABLE_SLOTS_PER_CHUNK = 8
# .NET 8: METHODTABLE_TOKEN_OVERFLOW, and what precedes the optional member that then has the row.
_TOKEN_OVERFLOW = 0xFFFF
_FIXED_SLOTS, _HAS_GENERIC_STATICS, _GENERIC_STATICS_WORDS = 2, 0x04, 2


class Type:
    """A MethodTable or a TypeDesc. Reading any attribute may raise TargetError."""

    def __init__(self, system: "TypeSystem", handle: int) -> None:
        self.handle = handle
        self._system = system
        self._memory = system.memory
        self._offsets = system.offsets
        self._flags = 0 if handle & _TYPE_DESC else self._u32("MTFlags")
        self.is_array = self._flags & _CATEGORY_MASK == _ARRAY
        self.is_value_type = self._flags & _CATEGORY_MASK == _VALUE_TYPE
        self.component_size = self._flags & 0xFFFF if self._flags & _HAS_COMPONENT_SIZE else 0
        self.is_generic = not self._flags & _HAS_COMPONENT_SIZE and bool(self._flags & _GENERICS_MASK)
        self._name: str | None = None

    @property
    def name(self) -> str:
        return self._name or self._spell(0)

    @cached_property
    def base_size(self) -> int:
        return self._u32("BaseSize")

    @cached_property
    def value_size(self) -> int:
        """The exact size of a struct: its base size, less the header and the padding of its box."""
        # EEClass::m_cbBaseSizePadding follows the element type, on .NET 8 after two other bytes.
        element = self.ee_class + self._offsets["EEClass.InternalCorElementType"]
        padding = self._memory.u8(element + (3 if self._system.major == 8 else 1))
        if not 2 * WORD <= padding < min(3 * WORD, self.base_size):
            raise TargetError(f"the size of {self.name} is not known")
        return self.base_size - padding

    @cached_property
    def parent(self) -> "Type | None":
        parent = self._u64("ParentMethodTable")
        return self._system.type(parent) if parent else None

    @cached_property
    def canonical(self) -> "Type":
        link = self._u64("EEClassOrCanonMT")
        return self._system.type(link & ~_CANONICAL_TAGS) if link & _CANONICAL_TAGS else self

    @cached_property
    def ee_class(self) -> int:
        """The address of the type's EEClass. Its link back proves that this is a MethodTable."""
        ee_class = self.canonical._u64("EEClassOrCanonMT")
        if self._memory.u64(ee_class + self._offsets["EEClass.MethodTable"]) != self.canonical.handle:
            raise TargetError(f"{self.handle:#x} is not a MethodTable")
        return ee_class

    @cached_property
    def element_type(self) -> int:
        """A CorElementType. An enum has that of its underlying type."""
        if self.handle & _TYPE_DESC:
            return self._memory.u8(self.handle - _TYPE_DESC)
        return self._memory.u8(self.ee_class + self._offsets["EEClass.InternalCorElementType"])

    @cached_property
    def row(self) -> int:
        if self._system.major > 8:
            return self._u32("MTFlags2") >> 8
        row = self._u32("MTFlags2") >> 16
        return self._large_row() if row == _TOKEN_OVERFLOW else row

    @cached_property
    def module(self) -> int:
        """The module that defines the type."""
        return self.canonical._defining_module() if self._system.major == 8 else self._u64("Module")

    @property
    def statics_of(self) -> "Callable[[str], Object] | None":
        return self._system.statics_of

    @property
    def assembly(self) -> Assembly:
        return self._system.assemblies.of(self.module)

    @property
    def held(self) -> "Type":
        """What an array holds or a pointer points to."""
        if self.is_array:
            element = self._u64("PerInstInfo")
            check_names(self._offsets, lambda: bool(self._system.type(element).element_type))
            return self._system.type(element)
        return self._system.type(
            self._memory.u64(self.handle - _TYPE_DESC + self._offsets["ParamTypeDesc.TypeArg"])
        )

    @property
    def rank(self) -> int:
        """0 for a plain vector, which stores no bounds."""
        if self._flags & _SINGLE_DIMENSION:
            return 0
        return max(1, min(_MAX_RANK, (self.base_size - _ARRAY_BASE_SIZE) // WORD))

    @cached_property
    def argument_handles(self) -> tuple[int, ...]:
        """The handles of the type's generic arguments. Those of the enclosing types come first."""
        if not self.is_generic:
            return ()
        memory, offsets = self._memory, self._offsets
        dictionaries = self._u64("PerInstInfo")
        own = memory.u16(dictionaries - WORD + offsets["GenericsDictInfo.NumDicts"]) - 1
        count = memory.u16(dictionaries - WORD + offsets["GenericsDictInfo.NumTypeArgs"])
        check_names(offsets, lambda: self._fits_metadata(own + 1, count))
        return memory.words(memory.u64(dictionaries + WORD * own), min(count, MAX_TYPE_ARGUMENTS))

    @cached_property
    def arguments(self) -> tuple["Type", ...]:
        return tuple(map(self._system.type, self.argument_handles))

    def ancestry(self) -> Iterator["Type"]:
        """The type, and then its base types."""
        current: Type | None = self
        for _ in range(8 * MAX_TYPE_DEPTH):
            if current is None:
                return
            yield current
            current = current.parent
        raise TargetError(f"the type at {self.handle:#x} derives from itself")

    def _fits_metadata(self, dictionaries: int, arguments: int) -> bool:
        """Whether a generic instance can have these counts.

        A type has a dictionary for itself and for each generic ancestor.
        """
        if dictionaries != sum(ancestor.is_generic for ancestor in self.ancestry()):
            return False
        if self.assembly.problem or self.row > self.assembly.metadata.counts[TYPE_DEF]:
            return arguments > 0
        parameters = self.assembly.metadata.rows_with(GENERIC_PARAM, _OWNER_COLUMN, self.row << 1)
        return arguments == len(list(parameters))

    def _spell(self, depth: int) -> str:
        if self._name is None:
            self._name = "..." if depth > MAX_TYPE_DEPTH else self._spell_anew(depth + 1)[:MAX_TYPE_NAME]
        return self._name

    def _spell_anew(self, depth: int) -> str:
        if self.handle & _TYPE_DESC:
            suffix = {signatures.PTR: "*", signatures.BYREF: "&"}.get(self.element_type)
            if suffix:
                return self.held._spell(depth) + suffix
            return "method*" if self.element_type == signatures.FNPTR else "T"
        if self.is_array:
            return f"{self.held._spell(depth)}[{',' * (self.rank - 1)}]"
        assembly = self.assembly
        if not assembly.has_row(TYPE_DEF, self.row):
            name = f"{base_name(assembly.name)}!{TYPE_DEF << 24 | self.row:#010x}"
        else:
            name = assembly.metadata.type_name(TYPE_DEF, self.row)
        return name + bracketed([argument._spell(depth) for argument in self.arguments])

    def _defining_module(self) -> int:
        """The module that defines the type.

        On .NET 8 the field names the loader module, and an optional slot any other.
        """
        flags = self._u32("MTFlags2")
        if not flags & _HAS_MODULE_OVERRIDE:
            return self._u64("Module")
        earlier = flags & _EARLIER_SLOTS
        slot = 0 if earlier == _HAS_INTERFACE_MAP else bin(earlier).count("1")
        return self._optional_word(slot)

    @property
    def loader_module(self) -> int:
        """On .NET 8, the module that keeps the type and its statics."""
        return self._u64("Module")

    def generic_statics(self) -> "tuple[int, int] | None":
        """On .NET 8, the FieldDescs of a generic class's statics, and its number in its module's tables."""
        if self.component_size or not self._flags & _HAS_GENERIC_STATICS:
            return None
        slot = self._first_optional_member()
        return self._optional_word(slot), self._optional_word(slot + 1)

    def _first_optional_member(self) -> int:
        slots = self._u32("MTFlags2") & (_EARLIER_SLOTS | _HAS_MODULE_OVERRIDE)
        return max(_FIXED_SLOTS, bin(slots).count("1"))

    def _large_row(self) -> int:
        flags = self._u32("MTFlags2")
        slot = self._first_optional_member()
        slot += _GENERIC_STATICS_WORDS if self._flags & _HAS_GENERIC_STATICS else 0
        slot += bool(flags & _HAS_INTERFACE_MAP)  # ExtraInterfaceInfo
        row = self._optional_word(slot)
        if row < _TOKEN_OVERFLOW:
            raise TargetError(f"the type at {self.handle:#x} has no token")
        return row

    def _optional_word(self, slot: int) -> int:
        """The vtable's chunks lie between the fixed slots and the rest."""
        if slot >= _FIXED_SLOTS:
            virtuals = self._memory.u16(self.handle + self._offsets["MethodTable.NumVirtuals"])
            slot += -(-virtuals // _VTABLE_SLOTS_PER_CHUNK)
        return self._memory.u64(self.handle + self._offsets["MethodTable.PerInstInfo"] + WORD * slot)

    def _u32(self, field: str) -> int:
        return self._memory.u32(self.handle + self._offsets["MethodTable." + field])

    def _u64(self, field: str) -> int:
        return self._memory.u64(self.handle + self._offsets["MethodTable." + field])


def check_names(offsets: Offsets, holds: Callable[[], bool]) -> None:
    """Raises TargetError if a check fails. A small dump has only what leads to a name, and passes."""
    with dropping(UnreadableMemoryError):
        offsets.require(NAMES, holds)


def bracketed(names: Sequence[str]) -> str:
    return f"[{','.join(names)}]" if names else ""


class TypeSystem:
    """Types can be unloaded, so they are kept for one stop."""

    def __init__(self, target: Target, layout: Layout) -> None:
        self.memory = target.memory
        self.offsets = layout.offsets
        self._target, self.major = target, layout.major
        self.assemblies = Assemblies(target, layout)
        self.collector = Collector(target, layout)
        self.statics_of: Callable[[str], Object] | None = None
        """Gives a class's statics, for the views that need one. The runtime sets it."""

    @per_stop
    def type(self, handle: int) -> Type:
        return Type(self, handle)

    def type_of(self, reference: int) -> Type:
        """TargetError unless there is an object. A collection marks the low bits of its first word."""
        self.collector.check_at_rest()
        if reference % WORD:
            raise TargetError(f"{reference:#x} is not an object")
        found = self.type(self.memory.u64(reference) & -WORD)
        _ = found.ee_class
        return found
