"""One activation of a method. What it holds is read by `contents`, which is loaded when first needed."""

from collections.abc import Sequence

from mixbt.model.arch import Registers
from mixbt.model.frames import MachineFrame, ManagedFrame
from mixbt.model.values import Slot, Variable
from mixbt.runtimes.clr.code.places import Place
from mixbt.runtimes.clr.vm import Vm


class ClrFrame(ManagedFrame):
    __slots__ = ("_place", "_registers", "_runtime")

    def __init__(self, runtime: Vm, place: Place, frame: MachineFrame) -> None:
        registers: Registers = frame.registers
        self.site = runtime.contents.exact_site(place, registers) if place.is_shared else place.site
        self.pc = frame.pc
        self.sp = frame.sp
        self.fp = registers.get(runtime.frame_pointer)
        self._runtime = runtime
        self._place = place
        self._registers = registers

    def arguments(self) -> Sequence[Variable]:
        return self._runtime.contents.arguments(self._place, self._registers)

    def local_variables(self) -> Sequence[Variable]:
        return self._runtime.contents.local_variables(self._place, self._registers)

    def slots(self) -> Sequence[Slot]:
        return self._runtime.contents.slots(self._place, self._registers)

    def roots(self) -> Sequence[Slot]:
        return self._runtime.contents.roots(self._place, self._registers)
