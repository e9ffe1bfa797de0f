"""What the frames of Java methods have in common, and the frames of both interpreters."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from mixbt.formats.java.names import type_name
from mixbt.languages.java.values import (
    Declared,
    argument_slots,
    argument_values,
    declared_locals,
    is_reference,
    slot_name,
    typed_value,
    variables,
)
from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.model.frames import ManagedFrame, Site
from mixbt.model.values import Literal, Slot, Value, Variable
from mixbt.runtimes.common.slots import MAX_FRAME_WORDS
from mixbt.runtimes.hotspot.code.metadata import Method
from mixbt.runtimes.hotspot.vm import Vm

MONITOR = 2 * WORD
"""A BasicObjectLock: the lock, then its object."""


def locals_of(vm: Vm, method: Method, bci: int | None) -> Sequence[Declared]:
    if bci is None:
        return ()
    if method.variable_table:
        return method.typed_locals(declared_locals(method.variable_table, bci, method.arguments))
    return method.typed_locals(vm.slot_types.unnamed_locals(method, bci))


def reference_value(vm: Vm, word: int | None, frame: int | None) -> Value:
    """The object that a word refers to. `frame` is the extended stack pointer of the frame that holds it."""
    return None if word is None else vm.heap.root_value(word, frame)


class InterpretedFrame(ManagedFrame):
    """A frame of either interpreter.

    Locals lie at falling addresses from `locals_base`; the operand stack grows down from the monitors.
    """

    __slots__ = ("bci", "calls_java", "extended_sp", "is_narrow", "locals_base", "method", "vm")

    def __init__(
        self, vm: Vm, method: Method, bci: int | None, locals_base: int, pc: int | None, sp: int, fp: int
    ) -> None:
        self.site: Site = method.site("native" if method.is_native else "interpreted", bci)
        self.pc, self.sp, self.fp = pc, sp, fp
        self.vm = vm
        self.method = method
        self.bci = bci
        self.locals_base = locals_base
        # The arguments of the current call are then the callee's.
        self.calls_java = True
        # In the heap, the collector compresses a frame's references in place.
        self.is_narrow = False
        # With what an interpreted callee has added to the frame. The VM knows the frame by it.
        self.extended_sp = sp

    @property
    def opcode(self) -> int | None:
        return None if self.bci is None else self.method.bytecode[self.bci]

    def forget_place(self, why: str) -> None:
        self.bci = None
        self.site = self.method.site(self.site.kind, None)._replace(uncertain=why)

    def arguments(self) -> Sequence[Variable]:
        return argument_values(self.method.arguments, self.method.variable_table, self.bci, self._value)

    def local_variables(self) -> Sequence[Variable]:
        return variables(locals_of(self.vm, self.method, self.bci), self._value)

    def roots(self) -> Sequence[Slot]:
        """The references that the VM's own oops_interpreted_do visits."""
        cells = [*self._reference_locals(), *self._reference_operands(), *self.fixed_roots()]
        monitors, end = self.monitors()
        for index, monitor in enumerate(range(end - MONITOR, monitors - 1, -MONITOR)):
            cells.append((monitor + WORD, f"monitor {index}"))
        memory = self.vm.memory
        return [
            Slot(cell, memory.u64(cell), label, self._reference_value(self._reference_at(cell)))
            for cell, label in sorted(cells)
        ]

    def locked_objects(self) -> list[int]:
        """The objects of the frame's monitors, newest first. It may still be entering the first."""
        low, high = self.monitors()
        words = (self._reference_at(monitor + WORD) for monitor in range(low, high, MONITOR))
        return [self.vm.heap.root(word, self.extended_sp) for word in words if word]

    def may_have_been_compiled(self) -> bool:
        return self.method.has_been_hot

    def monitors(self) -> tuple[int, int]:
        """The bounds of the frame's monitors. The operand stack starts under them."""
        raise NotImplementedError

    def fixed_roots(self) -> Iterator[tuple[int, str]]:
        raise NotImplementedError

    def checked_monitors(self, low: int, high: int) -> tuple[int, int]:
        if not 0 <= high - low <= MAX_FRAME_WORDS * WORD:
            raise TargetError(f"the frame's monitors cannot lie between {low:#x} and {high:#x}")
        return low, high

    def method_value(self) -> Literal:
        types = (
            type_name(argument.descriptor) for argument in self.method.arguments if argument.name != "this"
        )
        return Literal(f"{self.method.name}({', '.join(types)})")

    def local_labels(self) -> dict[int, Slot]:
        method = self.method
        count = argument_slots(method.arguments) if method.is_native else method.max_locals
        labels = {self._local(slot): Slot(self._local(slot), None, f"local {slot}") for slot in range(count)}
        declared = [*method.arguments, *locals_of(self.vm, method, self.bci)]
        for each, variable in zip(declared, variables(declared, self._value)):
            place = self._local(each.value_slot)
            labels[place] = Slot(place, None, f"local {each.slot} ({each.name})", variable.value)
        return labels

    def _reference_value(self, word: int) -> Value:
        return self.vm.heap.root_value(word, self.extended_sp)

    def _local(self, slot: int) -> int:
        return self.locals_base - WORD * slot

    def _value(self, variable: Declared) -> Value:
        return typed_value(variable.descriptor, self._read_slot(variable), self._reference_value)

    def _read_slot(self, variable: Declared) -> int | None:
        place = self.locals_base - WORD * variable.value_slot
        bits = self._reference_at(place) if is_reference(variable.descriptor) else self.vm.memory.u64(place)
        # A frame that was once compiled comes back with zeros in its dead variables.
        if not bits and not self.method.is_native and self.may_have_been_compiled():
            live = () if self.bci is None else self.vm.slot_types.live_locals(self.method, self.bci)
            return 0 if variable.slot in live else None
        return bits

    def _reference_at(self, cell: int) -> int:
        vm = self.vm
        return vm.heap.widened(vm.memory.u32(cell)) if self.is_narrow else vm.memory.u64(cell)

    def _reference_locals(self) -> Iterator[tuple[int, str]]:
        method, bci = self.method, self.bci
        if bci is None:
            slots = [argument.slot for argument in method.arguments if is_reference(argument.descriptor)]
        else:
            slots = [
                slot for slot, kind in enumerate(self.vm.slot_types.at(method, bci).local) if kind == "L"
            ]
        names = {each.slot: each.name for each in (*method.arguments, *locals_of(self.vm, method, bci))}
        return ((self._local(slot), f"local {slot} ({names.get(slot, slot_name(slot))})") for slot in slots)

    def _reference_operands(self) -> Iterator[tuple[int, str]]:
        if self.bci is None or self.sp is None:
            return
        types = self.vm.slot_types
        stack = types.at(self.method, self.bci).stack
        depth = len(stack) - (types.outgoing_slots(self.method, self.bci) if self.calls_java else 0)
        base, _ = self.monitors()
        for index in range(depth):
            cell = base - WORD * (index + 1)
            if stack[index] == "L" and cell >= self.sp:
                yield cell, f"operand {index}"
