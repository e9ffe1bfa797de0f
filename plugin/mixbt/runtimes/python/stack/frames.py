"""One activation of a Python function."""

from __future__ import annotations

from collections.abc import Sequence

from mixbt.languages.python.spelling import KEYWORDS
from mixbt.model.arch import WORD
from mixbt.model.frames import ManagedFrame, Site
from mixbt.model.values import Object, Slot, Unavailable, Value, Variable
from mixbt.runtimes.common.fallbacks import or_unavailable
from mixbt.runtimes.python.code.code_objects import CodeObject, Declared
from mixbt.runtimes.python.heap.objects import Objects
from mixbt.runtimes.python.layout.releases import REFERENCE_TAGS
from mixbt.runtimes.python.stack import operands

_UNBOUND = Unavailable("unbound")


class PythonFrame(ManagedFrame):
    """One Python frame. Its `fp` is the address of CPython's own record of the frame."""

    __slots__ = ("_code", "_objects", "_record")

    is_script = True

    def __init__(self, objects: Objects, record: int, code: CodeObject, site: Site) -> None:
        super().__init__(site, None, None, record)
        self._objects, self._record, self._code = objects, record, code

    def arguments(self) -> Sequence[Variable]:
        declared = self._code.variables[: self._code.argument_count]
        return [Variable(each.name, self._value(each)) for each in declared]

    def local_variables(self) -> Sequence[Variable]:
        """The variables that are bound.

        In a module or a class body they are the names that it has defined.
        """
        declared = self._code.variables[self._code.argument_count :]
        found = [
            Variable(each.name, value) for each in declared if (value := self._value(each)) is not _UNBOUND
        ]
        vm = self._objects.vm
        namespace = 0 if self._code.is_function else vm.field(self._record, "frame", "namespace")
        if namespace:
            taken = {variable.name for variable in found}
            found += [
                Variable(name, self._objects.value_or_reason(address))
                for name, address in self._objects.namespace(namespace)
                if name not in taken and not (name.startswith("__") and name.endswith("__"))
            ]
        return found

    def attribute_of_self(self, name: str) -> Value:
        """One attribute of the first argument, or None. It is quicker than to make a value of the object."""
        vm = self._objects.vm
        for variable in self._code.variables[:1]:
            owner = vm.memory.u64(self._place(variable)) & ~REFERENCE_TAGS
            if owner and not variable.in_cell:
                return self._objects.attribute(owner, name)
        return None

    def entered(self) -> list[int]:
        """The addresses of the objects of C types, such as locks, whose `with` blocks it is in."""
        return operands.entered(self._objects.vm, self._record, self._code)

    def awaited(self) -> int:
        """The address of what a suspended frame awaits, or 0."""
        return operands.topmost(self._objects.vm, self._record, self._code)

    def namespaces(self) -> Sequence[Object]:
        """A variable of the function hides a global of the same name even while it is unbound."""
        table = self._objects.vm.field(self._record, "frame", "globals")
        hidden = {each.name for each in self._code.variables} if self._code.is_function else set()
        return KEYWORDS, self._objects.globals("globals", table, hidden)

    def slots(self) -> Sequence[Slot]:
        """The words that hold its variables. CPython does not record how many operands follow them."""
        memory = self._objects.vm.memory
        declared = sorted(self._code.variables, key=self._place)
        return [
            Slot(self._place(each), memory.u64(self._place(each)), each.name, self._value(each))
            for each in declared
        ]

    def _place(self, variable: Declared) -> int:
        return self._record + self._objects.vm.offset("frame", "variables") + variable.position * WORD

    @or_unavailable
    def _value(self, variable: Declared) -> Value:
        vm = self._objects.vm
        address = vm.memory.u64(self._place(variable)) & ~REFERENCE_TAGS
        if address and variable.in_cell and vm.is_exactly(address, "PyCell_Type"):
            address = vm.field(address, "cell", "value")
        return self._objects.value_at(address) if address else _UNBOUND
