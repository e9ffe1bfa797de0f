"""The modules in `sys.modules`. Their globals serve as statics."""

from __future__ import annotations

from mixbt.model.errors import TargetError
from mixbt.model.values import Object
from mixbt.runtimes.common.caches import per_stop
from mixbt.runtimes.python.heap.objects import Objects


class Modules:
    def __init__(self, objects: Objects) -> None:
        self._objects, self._vm, self._target = objects, objects.vm, objects.vm.target

    @per_stop
    def by_name(self) -> dict[str, int]:
        """Those of the main interpreter. Any other object there, such as a Java class, is left out."""
        vm = self._vm
        table = vm.field(vm.main_interpreter(), "interpreter", "modules")
        entries = self._objects.namespace(table) if table else []
        return {name: address for name, address in entries if vm.is_exactly(address, "PyModule_Type")}

    def globals_of(self, name: str) -> Object:
        if name not in self.by_name():
            raise TargetError(f"the module {name} is not imported")
        return self._objects.globals(name, self._vm.field(self.by_name()[name], "module", "dict"))
