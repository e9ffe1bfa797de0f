"""Who holds the global interpreter lock, and who waits for it."""

from __future__ import annotations

from mixbt.languages.c.futex import WAIT, WAIT_BITSET
from mixbt.model.arch import AARCH64, X86_64
from mixbt.model.locks import BLOCKED, Activity, Wait
from mixbt.model.threads import ManagedThread
from mixbt.runtimes.python.stack.threads import Threads
from mixbt.runtimes.python.vm import Vm

_FUTEX_ARGUMENTS = {X86_64.name: (X86_64.register("rdi"), X86_64.register("rsi")), AARCH64.name: (0, 1)}
_FUTEX_FLAGS = 128 | 256
_CONDITION_SIZE = 48


class Gils:
    """The global interpreter locks of a process. From 3.12 on, a subinterpreter may have a GIL of its own."""

    def __init__(self, vm: Vm, threads: Threads) -> None:
        self._vm, self._threads = vm, threads

    def activity(self, thread: ManagedThread) -> Activity:
        vm = self._vm
        word = self._awaited_word(thread)
        for state in self._threads.states(thread) if word else ():
            gil = vm.gil(vm.field(state, "thread", "interp"))
            if 0 <= word - gil - vm.offset("gil", "cond") < _CONDITION_SIZE:
                holder = self._holder(gil)
                if holder != thread:
                    name = self._name(gil)
                    return Activity(BLOCKED, Wait("gil", name, name, (holder,) if holder else ()))
        return Activity()

    def holders(self) -> dict[str, ManagedThread]:
        """The holder of each GIL that is taken, by the GIL's name."""
        gils = dict.fromkeys(map(self._vm.gil, self._vm.interpreters()))
        return {self._name(gil): holder for gil in gils if gil and (holder := self._holder(gil))}

    def _holder(self, gil: int) -> ManagedThread | None:
        vm = self._vm
        if vm.u32(gil, "gil", "locked") != 1:
            return None
        return self._threads.with_state(vm.field(gil, "gil", "last_holder"))

    def _name(self, gil: int) -> str:
        main = self._vm.main_interpreter()
        return "the GIL" if gil == self._vm.gil(main) else f"the GIL of a subinterpreter at {gil:#x}"

    def _awaited_word(self, thread: ManagedThread) -> int:
        """The address that the thread's registers give to a futex wait, or 0.

        A waiter wakes every few milliseconds to ask for the GIL, so a wait that has just timed out counts.
        """
        target = self._vm.target
        native = target.thread(thread.tid) if thread.tid else None
        if native is None:
            return 0
        address, operation = map(native.top.registers.get, _FUTEX_ARGUMENTS[target.arch.name])
        if address is None or operation is None or operation & ~_FUTEX_FLAGS not in (WAIT, WAIT_BITSET):
            return 0
        return address
