"""The parts that read one VM, put together."""

from functools import cached_property
from typing import TYPE_CHECKING

from mixbt.lookup.index import Lookup
from mixbt.model.errors import TargetError
from mixbt.runtimes.common.caches import per_stop
from mixbt.runtimes.j9.code.jit import Jit
from mixbt.runtimes.j9.code.methods import Method, Methods
from mixbt.runtimes.j9.layout.constants import Part
from mixbt.runtimes.j9.layout.linkage import LINKAGES
from mixbt.runtimes.j9.layout.vm import Vm
from mixbt.runtimes.j9.stack.threads import Threads

if TYPE_CHECKING:
    from mixbt.runtimes.j9.code.method_code import MethodCode
    from mixbt.runtimes.j9.heap.objects import Heap
    from mixbt.runtimes.j9.stack.virtual_threads import Unmounted


class Services:
    """The readers of one VM, for the life of the process. What only values need is imported late."""

    def __init__(self, vm: Vm, lookup: Lookup) -> None:
        self.vm, self._target = vm, vm.target
        self.memory = vm.memory
        self.lookup = lookup
        self.linkage = LINKAGES[vm.target.arch]
        self.threads = Threads(vm)
        self.methods = Methods(vm)
        self.jit = Jit(self.methods)

    @cached_property
    def heap(self) -> "Heap":
        from mixbt.runtimes.j9.heap.collector import Collector
        from mixbt.runtimes.j9.heap.objects import Heap

        return Heap(self.vm, Collector(self.vm, self.threads.addresses))

    def unmounted(self) -> dict[int, "Unmounted"]:
        """The unmounted virtual threads, by the addresses of their objects."""
        return self._listing()[0]

    def lists_all_unmounted(self) -> bool:
        return self._listing()[1]

    @per_stop
    def _listing(self) -> tuple[dict[int, "Unmounted"], bool]:
        found: dict[int, Unmounted] = {}
        if "currentContinuation" not in self.vm.blob.fields("J9VMThread"):
            return found, True
        from mixbt.runtimes.j9.heap.continuations import are_listed
        from mixbt.runtimes.j9.stack.virtual_threads import unmounted_threads

        try:
            if not (are_listed(self.vm) and self.vm.can_read(Part.VIRTUAL_THREADS)):
                return found, False
            for each in unmounted_threads(self):
                found[each.thread.address] = each
        except TargetError as error:
            self._target.report(f"unmounted virtual threads are missing: {error}")
            return found, False
        return found, True

    @per_stop
    def code_of(self, method: Method) -> "MethodCode":
        from mixbt.runtimes.j9.code.method_code import MethodCode

        return MethodCode(method)
