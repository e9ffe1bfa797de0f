"""What the frames of a Java stack hold. `bp` is the address of the last word of a frame's record."""

from __future__ import annotations

from collections.abc import Sequence

from mixbt.languages.java.values import (
    Declared,
    argument_values,
    declared_locals,
    is_reference,
    slot_name,
    typed_value,
    unnamed_locals,
    variables,
)
from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame, ManagedFrame, Site
from mixbt.model.log import dropping
from mixbt.model.rules import Location
from mixbt.model.stack_maps import Reference
from mixbt.model.values import Slot, Value, Variable
from mixbt.runtimes.common.fallbacks import on_error
from mixbt.runtimes.common.slots import labelled_words, word_addresses
from mixbt.runtimes.j9.code.jit import Body
from mixbt.runtimes.j9.code.methods import Method
from mixbt.runtimes.j9.layout.constants import (
    DATA_RESOLVE,
    JIT_CALL_IN,
    JIT_JNI_CALL_OUT,
    JIT_NATIVE_TRANSITION,
    JIT_RESOLVE,
    JNI_REFS_REDIRECTED,
    RESOLVE_TYPE_MASK,
    STATIC,
    SYNCHRONIZED,
)
from mixbt.runtimes.j9.services import Services

CALL_IN = "call-in"

PLAIN_FRAME = "J9SFStackFrame"
J2I_FRAME = "J9SFJ2IFrame"
METHOD_FRAME = "J9SFMethodFrame"
RESOLVE_FRAME = "J9SFJITResolveFrame"

_REFERENCE_FIELDS = ("savedJITException", "methodType")

Labels = dict[int, str]


def resolve_type(flags: int) -> int | None:
    return flags & RESOLVE_TYPE_MASK if flags & JIT_RESOLVE else None


class JavaFrame(ManagedFrame):
    __slots__ = ("bci", "bp", "callee", "entry", "flags", "method", "services")

    entry: int
    callee: JavaFrame | None

    def __init__(
        self, services: Services, site: Site, pc: int | None, sp: int | None, bp: int, method: Method | None
    ) -> None:
        self.site = site
        self.pc = pc
        self.sp = sp
        self.fp = self.bp = bp
        self.services = services
        self.method = method
        self.bci: int | None = None
        self.flags = 0

    def arguments(self) -> Sequence[Variable]:
        method = self.method
        return argument_values(method.arguments, method.variables, self.bci, self._value) if method else ()

    def local_variables(self) -> Sequence[Variable]:
        return variables(self.method.typed_locals(self._locals()), self._value) if self.method else ()

    def slots(self) -> Sequence[Slot]:
        labels = self._labels()
        if not labels:
            return ()
        known = [*(Slot(address, None, label) for address, label in labels.items()), *self._known_roots()]
        return labelled_words(self.services.memory, min(labels), max(labels) + WORD, known, "unused")

    def locked_objects(self) -> list[int]:
        """The objects that the frame lists as locked, newest first. It may still be entering the first."""
        return []

    def caller_registers(self) -> dict[int, int]:
        """Where this frame keeps the registers of a compiled caller, by their places in the maps."""
        if not self.flags & JIT_CALL_IN:
            return {}
        blob = self.services.vm.blob
        record = self.bp + WORD - blob.size(J2I_FRAME)
        preserved = self.services.linkage.preserved
        return {index: record + blob.offset(J2I_FRAME, field) for index, field in preserved.items()}

    def _locals(self) -> Sequence[Declared]:
        if self.method is None or self.bci is None:
            return ()
        return declared_locals(self.method.variables, self.bci, self.method.arguments)

    def _value(self, variable: Declared) -> Value:
        raise NotImplementedError

    def _labels(self) -> Labels:
        raise NotImplementedError

    @on_error(())
    def _known_roots(self) -> Sequence[Slot]:
        return self.roots()

    def _root(self, address: int, label: str) -> Slot:
        word = self.services.memory.u64(address)
        return Slot(address, word, label, self.services.heap.value(word))

    def _record_labels(self, structure: str) -> Labels:
        blob = self.services.vm.blob
        record = self.bp + WORD - blob.size(structure)
        labels = {record + offset: name for name, offset in blob.fields(structure).items()}
        if structure == J2I_FRAME:
            state = record + blob.offset(structure, "i2jState")
            labels |= {
                state + offset: f"i2jState.{name}" for name, offset in blob.fields("J9I2JState").items()
            }
        return labels

    def _variable_labels(self, a0: int, declared: Sequence[Declared]) -> Labels:
        labels = {}
        for variable in declared:
            labels[a0 - variable.slot * WORD] = f"first slot of {variable.name}"
            labels[_address(a0, variable)] = variable.name
        return labels


class InterpretedFrame(JavaFrame):
    __slots__ = ("a0",)

    a0: int
    method: Method

    def roots(self) -> Sequence[Slot]:
        """The references that the collector finds in the frame (walkBytecodeFrameSlots)."""
        live = self._live()
        if live is None or self.bci is None:
            raise TargetError(
                f"the live slots of {self.method.function} cannot be worked out from its bytecodes"
            )
        addresses = [self.a0 - slot * WORD for slot, kind in live.items() if kind == "L"]
        if self.method.frame_slots > self.method.local_slots:
            addresses.append(self.bp + WORD)
        operands = self._operands()
        if operands:
            kinds = self.services.code_of(self.method).kinds(self.bci).stack
            addresses += [address for address, kind in zip(operands, kinds) if kind == "L"]
        labels = self._labels()
        return [self._root(address, labels[address]) for address in sorted(addresses) if address in labels]

    def locked_objects(self) -> list[int]:
        """The object of a synchronized method. The thread lists those of blocks."""
        return [self.services.memory.u64(self.bp + WORD)] if self.method.modifiers & SYNCHRONIZED else []

    def _live(self) -> dict[int, str] | None:
        return None if self.bci is None else self.services.code_of(self.method).live_locals(self.bci)

    def _locals(self) -> Sequence[Declared]:
        method = self.method
        if method.variables or self.bci is None:
            return super()._locals()
        with dropping(TargetError):
            kinds = self.services.code_of(method).kinds(self.bci).local
            return unnamed_locals(kinds, method.argument_slots)
        return ()

    def _value(self, variable: Declared) -> Value:
        services = self.services
        bits = services.memory.u64(_address(self.a0, variable))
        if not is_reference(variable.descriptor):
            return typed_value(variable.descriptor, bits, services.heap.value)
        if not bits or (self._live() or {}).get(variable.slot) == "L":
            return services.heap.value(bits)
        if variable.slot == 0 and variable.name == "this" and self.method.modifiers & SYNCHRONIZED:
            return services.heap.value(services.memory.u64(self.bp + WORD))
        return services.heap.value_if_unmoved(bits)

    def _structure(self) -> str:
        return J2I_FRAME if self.flags else PLAIN_FRAME

    def _operands(self) -> range:
        """The addresses of the operands, bottom first. The arguments of a call belong to the callee."""
        record = self.bp + WORD - self.services.vm.blob.size(self._structure())
        return word_addresses(record if self.sp is None else self.sp, record)[::-1]

    def _labels(self) -> Labels:
        method = self.method
        labels = {address: f"operand {index}" for index, address in enumerate(self._operands())}
        labels |= self._record_labels(self._structure())
        if method.frame_slots > method.local_slots:
            labels[self.bp + WORD] = "locked object" if method.modifiers & SYNCHRONIZED else "receiver"
        labels |= {self.a0 - slot * WORD: slot_name(slot) for slot in range(method.local_slots)}
        declared = [each for each in (*method.arguments, *self._locals()) if each.slot < method.local_slots]
        return labels | self._variable_labels(self.a0, declared)


class SpecialFrame(JavaFrame):
    """A native method, or a record that the VM pushed so that the stack can be walked."""

    __slots__ = ("_pushed", "_registers", "_structure", "a0")

    def describe(self, structure: str, a0: int, pushed: int, flags: int, registers: int) -> None:
        self._structure = structure
        self.a0 = a0
        self._pushed = pushed
        self.flags = flags
        self._registers = registers

    def roots(self) -> Sequence[Slot]:
        labels = self._labels()
        addresses = [
            *self._pushes(),
            *(address for address in labels if labels[address] in _REFERENCE_FIELDS),
        ]
        if self.method is None and self._structure == METHOD_FRAME:
            addresses += word_addresses(self.bp + WORD, self.a0 + WORD)
        roots = [self._root(self._followed(address), labels[address]) for address in addresses]
        for variable in self._stacked_arguments():
            if is_reference(variable.descriptor):
                roots.append(self._root(self._followed(_address(self.a0, variable)), variable.name))
        return roots

    def caller_registers(self) -> dict[int, int]:
        convention = self.services.linkage
        subtype = resolve_type(self.flags)
        if subtype is not None:
            first = self._registers
            if subtype == DATA_RESOLVE:
                first = self.bp + WORD * (1 + convention.data_resolve_registers)
            return {index: first + index * WORD for index in range(len(convention.registers))}
        if self.flags & JIT_NATIVE_TRANSITION:
            return {index: self._registers + index * WORD for index in convention.preserved}
        return super().caller_registers()

    def locked_objects(self) -> list[int]:
        method, vm = self.method, self.services.vm
        if method is None or not method.modifiers & SYNCHRONIZED:
            return []
        if method.modifiers & STATIC:
            return [vm.field(method.ram_class, "J9Class", "classObject")]
        return [] if self.flags & JIT_JNI_CALL_OUT else [vm.memory.u64(self._followed(self.a0))]

    def _stacked_arguments(self) -> Sequence[Declared]:
        """The arguments on the Java stack. Compiled code passes those of a JNI function directly."""
        return self.method.arguments if self.method and not self.flags & JIT_JNI_CALL_OUT else ()

    def _followed(self, address: int) -> int:
        """The address at which a slot's reference really is.

        When a stack grows, the references that C code points at stay on the old one (vm/growstack.cpp).
        """
        word = self.services.memory.u64(address)
        return word - 1 if word & 1 and self._structure == METHOD_FRAME else address

    def _value(self, variable: Declared) -> Value:
        if self.flags & JIT_JNI_CALL_OUT:
            return None
        address = _address(self.a0, variable)
        if is_reference(variable.descriptor) and self.flags & JNI_REFS_REDIRECTED:
            address = self._followed(address)
        return typed_value(variable.descriptor, self.services.memory.u64(address), self.services.heap.value)

    def _pushes(self) -> range:
        record = self.bp + WORD - self.services.vm.blob.size(self._structure)
        return word_addresses(record - self._pushed, record)

    def _labels(self) -> Labels:
        labels = dict.fromkeys(self._pushes(), "pushed reference") | self._record_labels(self._structure)
        if self.method is None and self._structure == METHOD_FRAME:
            labels |= dict.fromkeys(word_addresses(self.bp + WORD, self.a0 + WORD), "JNI reference")
        pushes = self.services.linkage.resolve_pushes.get(resolve_type(self.flags) or 0, 0)
        labels |= dict.fromkeys(
            word_addresses(self.bp + WORD, self.bp + WORD + pushes * WORD), "saved by the stub"
        )
        return labels | self._variable_labels(self.a0, self._stacked_arguments())


class CompiledFrame(JavaFrame):
    """A compiled method, or one that was inlined into the next frame, which then holds all the slots."""

    __slots__ = ("_body", "_built", "_inherited", "_machine", "_mapped", "place_index")

    place_index: int
    """Which of the places of its pc it stands for, counted from the end."""

    def describe(self, body: Body | None, machine: MachineFrame | None, *, built: bool, mapped: bool) -> None:
        self._body = body
        self._machine = machine
        self._built = built
        self._mapped = mapped
        self._inherited: dict[int, int] | None = None

    def roots(self) -> Sequence[Slot]:
        if self._body is None:
            return ()
        references = self._references()
        if references is None:
            raise TargetError("the JIT has no GC map for this instruction")
        labels = self._labels()
        return [self._mapped_root(reference, labels) for reference in references]

    def caller_registers(self) -> dict[int, int]:
        # Filled in from the innermost frame outwards, so that deep stacks take linear time and no recursion.
        chain: list[CompiledFrame] = []
        frame: JavaFrame | None = self
        while isinstance(frame, CompiledFrame) and frame._inherited is None:
            chain.append(frame)
            frame = frame.callee
        registers = (
            frame._passed_on() if isinstance(frame, CompiledFrame) else frame and frame.caller_registers()
        )
        for frame in reversed(chain):
            frame._inherited = registers or {}
            registers = frame._passed_on()
        return self._passed_on()

    def locked_objects(self) -> list[int]:
        if not self._mapped or self.pc is None:
            return []
        after_call = self.pc + (self._machine is not None and self._machine.interrupted)
        body = self.services.jit.body_at(after_call - 1)
        slots = body.locked_slots(after_call) if body else []
        own = slots[self.place_index] if slots else []
        return [self.services.memory.u64(self._slot_address(slot)) for slot in reversed(own)]

    def _passed_on(self) -> dict[int, int]:
        inherited = self._inherited or {}
        if self._body is None:
            return inherited
        preserved = self.services.linkage.preserved
        saved = self._body.saved_registers if self._built else {}
        kept = {index: address for index, address in inherited.items() if index in preserved}
        return kept | {index: self.bp + offset for index, offset in saved.items()}

    def _references(self) -> Sequence[Reference] | None:
        if self._body is None or self.pc is None or not self._mapped:
            return None
        interrupted = self._machine is not None and self._machine.interrupted
        stack_map = self.services.lookup.stack_map(self.pc + interrupted)
        return None if stack_map is None else stack_map.references

    def _mapped_root(self, reference: Reference, labels: Labels) -> Slot:
        services, location = self.services, reference.location
        place: int | str
        word: int | None
        if location.base == services.linkage.java_sp:
            place = self._slot_address(location)
            word = services.memory.u64(place) if location.load else place
            label = labels.get(place, "slot")
        else:
            place, word, label = self._register(location.base)
        label += f" ({reference.note})" if reference.note else ""
        return Slot(place, word, label, None if word is None or reference.base else services.heap.value(word))

    def _register(self, number: int) -> tuple[int | str, int | None, str]:
        name = self.services.vm.target.arch.register_names[number]
        self.caller_registers()
        address = (self._inherited or {}).get(self.services.linkage.registers.index(number))
        if address is not None:
            return address, self.services.memory.u64(address), f"register {name}"
        return name, self._machine.registers.get(number) if self._machine else None, "register"

    def _slot_address(self, location: Location) -> int:
        return (self.sp or 0) + location.offset

    def _a0(self) -> int:
        return self.bp + (self._body.argument_slots if self._body else 0) * WORD

    def _value(self, variable: Declared) -> Value:
        """A variable's value, if it is certain.

        Arguments travel in registers. Only a slot that the GC map marks is known to be kept up to date.
        """
        if not is_reference(variable.descriptor) or variable not in (
            self.method.arguments if self.method else ()
        ):
            return None
        address = _address(self._a0(), variable)
        for location, _, note in self._references() or ():
            if not note and location.load and self._slot_address(location) == address:
                return self.services.heap.value(self.services.memory.u64(address))
        return None

    def _labels(self) -> Labels:
        if self._body is None or self.method is None:
            return {}
        labels = dict.fromkeys(word_addresses(self.sp or self.bp, self.bp), "temporary")
        names = self.services.vm.target.arch.register_names
        for index, offset in self._body.saved_registers.items() if self._built else ():
            labels[self.bp + offset] = f"saved {names[self.services.linkage.registers[index]]}"
        labels[self.bp] = "return address"
        homes = self._variable_labels(self._a0(), self.method.arguments)
        return labels | {address: f"home of {name}" for address, name in homes.items()}


def _address(a0: int, variable: Declared) -> int:
    return a0 - variable.value_slot * WORD
