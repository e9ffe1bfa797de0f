"""The frames of C1 and C2 code, and the values that their scopes describe."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from mixbt.formats.hotspot.scope_values import (
    LOCATION_CONSTANTS,
    ConstantBits,
    ConstantObject,
    Eliminated,
    Placed,
    ScopeValue,
    ScopeValueReader,
)
from mixbt.formats.hotspot.streams import CALLEE_SAVED, NARROW_OOP
from mixbt.languages.java.values import Declared, is_reference, typed_value, variables
from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.model.frames import ManagedFrame, Site
from mixbt.model.values import Array, Enum, Object, Slot, String, Unavailable, Value, Variable, float64
from mixbt.runtimes.common.slots import labelled_words
from mixbt.runtimes.hotspot.code.code_cache import Blob, CompiledMethod, Safepoint
from mixbt.runtimes.hotspot.code.metadata import Method
from mixbt.runtimes.hotspot.layout.platforms import LINKAGE, STACK_SLOT
from mixbt.runtimes.hotspot.stack.java_frames import locals_of, reference_value
from mixbt.runtimes.hotspot.vm import Vm

if TYPE_CHECKING:
    from mixbt.runtimes.hotspot.code.between_safepoints import CertainPlace

# Location::Type. That of narrow references has changed, so it comes from the tables.
_OOP, _FLOAT_IN_DOUBLE = 2, 5
_LOCATION_CONSTANTS = {
    **LOCATION_CONSTANTS,
    "Location::oop": _OOP,
    "Location::float_in_dbl": _FLOAT_IN_DOUBLE,
}
_BETWEEN_SAFEPOINTS = Unavailable("not recorded between safepoints")


class StubActivation(NamedTuple):
    """A stub that may have saved its caller's registers."""

    blob: Blob
    pc: int
    sp: int


class CompiledPlace:
    """What holds for every activation at one pc."""

    def __init__(
        self, vm: Vm, code: CompiledMethod, pc: int, place: Safepoint | CertainPlace | None, *, exact: bool
    ) -> None:
        self.vm = vm
        self.code = code
        self.pc = pc
        # Values and references are described only at the safepoint itself.
        self.safepoint = place if exact and isinstance(place, Safepoint) else None
        self.is_exact = exact
        self.methods = place.methods if place else [code.method]
        if place is None:
            self.sites = [code.method.site("native" if code.is_wrapper else "jit", None)]
        else:
            self.sites = place.sites() if isinstance(place, Safepoint) else place.sites
        # Reports ask every frame for its monitors, and few have any.
        scopes = self.safepoint.scopes if self.safepoint else ()
        self.may_hold_monitors = code.is_wrapper or any(scope.monitors_offset for scope in scopes)
        self._locals: dict[int, list[ScopeValue]] = {}

    def frames(
        self,
        sp: int,
        fp: int | None,
        callee: StubActivation | None = None,
        is_narrow: bool = False,
        extended_sp: int = 0,
    ) -> list[CompiledFrame]:
        activation = _Activation._make((self, sp, fp, callee, is_narrow, extended_sp or sp))
        if len(self.sites) == 1:
            return [CompiledFrame(self.sites[0], activation, 0)]
        return [CompiledFrame(site, activation, depth) for depth, site in enumerate(self.sites)]

    def locals_at(self, depth: int) -> list[ScopeValue]:
        """Where the compiler keeps each slot of the method at this depth of inlining."""
        if self.safepoint is None:
            return []
        if depth not in self._locals:
            method = self.methods[depth]
            values = self._reader(self.safepoint).values_at(self.safepoint.scopes[depth].locals_offset)
            if values and len(values) != method.max_locals:
                raise TargetError(f"the JIT's record of the variables of {method.name} does not fit it")
            self._locals[depth] = values
        return self._locals[depth]

    def monitors_at(self, depth: int) -> list[ScopeValue]:
        """Where the objects are that the method at this depth has locked, oldest first."""
        if self.safepoint is None or not (offset := self.safepoint.scopes[depth].monitors_offset):
            return []
        return self._reader(self.safepoint).monitors_at(offset)

    def _reader(self, safepoint: Safepoint) -> ScopeValueReader:
        self.vm.structs.require(_LOCATION_CONSTANTS)
        reader = ScopeValueReader(self.vm.metadata.stream(self.code.scope_data))
        reader.values_at(safepoint.objects_offset)
        return reader


def _where(slots: Sequence[ScopeValue], variable: Declared) -> ScopeValue:
    """Where a variable is kept."""
    return slots[variable.value_slot] if variable.value_slot < len(slots) else None


class _Activation(NamedTuple):
    place: CompiledPlace
    sp: int
    fp: int | None
    """The one register that a callee preserves, and that compilers use like any other."""
    callee: StubActivation | None
    is_narrow: bool
    extended_sp: int
    """With what an interpreted callee has added to the frame. The VM knows the frame by it."""

    def register(self, vm_register: int) -> tuple[int | str, int | None]:
        """Where a register's value is now, and that value."""
        vm = self.place.vm
        saved = vm.oop_maps.saved_registers(*self.callee) if self.callee else {}
        if vm_register in saved:
            return saved[vm_register], vm.memory.u64(saved[vm_register])
        number = vm.oop_maps.dwarf_number(vm_register)
        name = "register" if number is None else vm.arch.register_names[number]
        return name, self.fp if number == vm.arch.fp else None

    def variables(self, depth: int, declared: Iterable[Declared]) -> list[Variable]:
        slots = self.place.locals_at(depth)
        return variables(declared, lambda each: self._value(each.descriptor, _where(slots, each)))

    def address_of(self, described: ScopeValue) -> int:
        """The address of the object that a scope describes, or 0."""
        value = self._value("Ljava/lang/Object;", described)
        value = value.instance if isinstance(value, Enum) else value
        return (value.address or 0) if isinstance(value, (Object, Array, String)) else 0

    def _value(self, descriptor: str, described: ScopeValue) -> Value:
        vm = self.place.vm
        if isinstance(described, Placed):
            return self._placed_value(descriptor, described)
        if isinstance(described, ConstantBits) and not is_reference(descriptor):
            return typed_value(descriptor, described.bits, vm.heap.root_value)
        if isinstance(described, ConstantObject) and is_reference(descriptor):
            return reference_value(vm, self._constant(described), None)
        if isinstance(described, Eliminated):
            klass = vm.heap.mirrored_class(vm.heap.root(self._constant(described.mirror)))
            return Object(vm.heap.type_of(klass), None)
        return None if self.place.is_exact or self.place.code.is_wrapper else _BETWEEN_SAFEPOINTS

    def reference(self, word: int | None, narrow: bool) -> Value:
        vm = self.place.vm
        return reference_value(
            vm, vm.heap.widened(word & 0xFFFFFFFF) if word and narrow else word, self.extended_sp
        )

    def _constant(self, constant: ConstantObject) -> int:
        return constant.oop_index and self.place.vm.memory.u64(
            self.place.code.constant_cell(constant.oop_index)
        )

    def _placed_value(self, descriptor: str, placed: Placed) -> Value:
        vm = self.place.vm
        kind, in_register, number = placed
        word = self.register(number)[1] if in_register else vm.memory.u64(self.sp + STACK_SLOT * number)
        if is_reference(descriptor):
            if kind == _OOP:
                return self.reference(word, self.is_narrow)
            return (
                self.reference(word, narrow=True)
                if kind == vm.structs.constant("Location::narrowoop")
                else None
            )
        if kind == _FLOAT_IN_DOUBLE and word is not None:
            return float64(word)
        return None if kind == _OOP else typed_value(descriptor, word, vm.heap.root_value)


class CompiledFrame(ManagedFrame):
    """A frame of a compiled or inlined method.

    The words and roots of a machine frame are listed with its outermost method.
    """

    __slots__ = ("_activation", "_depth")

    def __init__(self, site: Site, activation: _Activation, depth: int) -> None:
        self.site = site
        self.pc, self.sp, self.fp = activation.place.pc, activation.sp, None
        self._activation = activation
        self._depth = depth

    def arguments(self) -> Sequence[Variable]:
        return self._activation.variables(self._depth, self._method.arguments)

    def local_variables(self) -> Sequence[Variable]:
        return self._activation.variables(self._depth, self._locals())

    def locked_objects(self) -> list[int]:
        """The objects of the frame's monitors, newest first. It may still be entering the first."""
        activation = self._activation
        if not activation.place.may_hold_monitors:
            return []
        if activation.place.code.is_wrapper:
            return [self._wrappers_lock()] if self._method.is_synchronized else []
        described = activation.place.monitors_at(self._depth)
        return list(filter(None, map(activation.address_of, reversed(described)))) if described else []

    def _wrappers_lock(self) -> int:
        """What a synchronized native method locks. Its receiver is the lowest handle that it passes to C."""
        activation, method = self._activation, self._method
        place, vm = activation.place, activation.place.vm
        if method.is_static:
            return vm.heap.mirror(vm.structs.read(method.pool, "ConstantPool", "_pool_holder"))
        entries = vm.oop_maps.at(place.code, vm.oop_maps.first_pc(place.code)) if place.is_exact else None
        offsets = [vm.oop_maps.stack_offset(entry.place) for entry in entries or ()]
        lowest = min((offset for offset in offsets if offset is not None), default=None)
        if lowest is None:
            raise TargetError(f"the receiver of {method.name} cannot be found")
        return vm.heap.root(vm.memory.u64(activation.sp + lowest), activation.extended_sp)

    def roots(self) -> Sequence[Slot]:
        activation = self._activation
        place, vm = activation.place, activation.place.vm
        if self._is_inlined:
            return ()
        entries = vm.oop_maps.at(place.code, place.pc) if place.is_exact else None
        if entries is None:
            raise TargetError("the frame is between safepoints, where its references are not recorded")
        roots = []
        for kind, vm_register, base in entries:
            if kind == CALLEE_SAVED:
                continue
            where, word = self._cell(vm_register)
            if base is not None:
                origin = self._cell(base)[0]
                roots.append(
                    Slot(where, word, f"derived from {origin if isinstance(origin, str) else hex(origin)}")
                )
            elif kind == NARROW_OOP:
                roots.append(
                    Slot(
                        where,
                        word and word & 0xFFFFFFFF,
                        "narrow oop",
                        activation.reference(word, narrow=True),
                    )
                )
            else:
                roots.append(Slot(where, word, "oop", activation.reference(word, activation.is_narrow)))
        return roots

    def slots(self) -> Sequence[Slot]:
        place, sp = self._activation.place, self._activation.sp
        if self._is_inlined:
            return ()
        if not place.is_exact:
            raise TargetError("the frame is between safepoints, where its layout is not recorded")
        top = sp + place.code.frame_size
        described = [Slot(top - WORD, None, "return address"), Slot(top - LINKAGE, None, "saved fp")]
        for frame in place.frames(*self._activation[1:]):
            described += frame._variable_slots()
        if place.vm.oop_maps.at(place.code, place.pc):
            described += self.roots()
        labels: dict[int, Slot] = {}
        for slot in described:
            if isinstance(slot.place, int):
                word = slot.place - slot.place % WORD
                known = labels.setdefault(word, slot._replace(place=word))
                if known.label != slot.label:
                    labels[word] = known._replace(label=f"{known.label}, {slot.label}")
        return labelled_words(place.vm.memory, sp, top, labels.values(), "spill")

    @property
    def _method(self) -> Method:
        return self._activation.place.methods[self._depth]

    @property
    def _is_inlined(self) -> bool:
        return self._depth + 1 < len(self._activation.place.methods)

    def _locals(self) -> Sequence[Declared]:
        place = self._activation.place
        if place.safepoint is None:
            return ()
        return locals_of(place.vm, self._method, max(place.safepoint.scopes[self._depth].bci, 0))

    def _variable_slots(self) -> list[Slot]:
        activation = self._activation
        declared = (*self._method.arguments, *self._locals())
        places = (_where(activation.place.locals_at(self._depth), each) for each in declared)
        return [
            Slot(activation.sp + STACK_SLOT * where.number, None, *variable)
            for where, variable in zip(places, activation.variables(self._depth, declared))
            if isinstance(where, Placed) and not where.in_register
        ]

    def _cell(self, vm_register: int) -> tuple[int | str, int | None]:
        activation = self._activation
        vm = activation.place.vm
        offset = vm.oop_maps.stack_offset(vm_register)
        if offset is None:
            return activation.register(vm_register)
        return activation.sp + offset, vm.memory.u64(activation.sp + offset)
