"""The parts that read one VM, put together."""

from functools import cached_property
from typing import TYPE_CHECKING

from mixbt.lookup.index import Lookup
from mixbt.runtimes.common.caches import per_stop
from mixbt.runtimes.j9.code.jit import Jit
from mixbt.runtimes.j9.code.methods import Method, Methods
from mixbt.runtimes.j9.layout.linkage import LINKAGES
from mixbt.runtimes.j9.layout.vm import Vm
from mixbt.runtimes.j9.stack.threads import Threads

if TYPE_CHECKING:
    from mixbt.runtimes.j9.code.method_code import MethodCode
    from mixbt.runtimes.j9.heap.objects import Heap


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

    @per_stop
    def code_of(self, method: Method) -> "MethodCode":
        from mixbt.runtimes.j9.code.method_code import MethodCode

        return MethodCode(method)
