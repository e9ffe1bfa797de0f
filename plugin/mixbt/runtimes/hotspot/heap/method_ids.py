"""Finds a method by its number in its class, or by its `jmethodID`."""

from __future__ import annotations

from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.runtimes.hotspot.code.metadata import Method
from mixbt.runtimes.hotspot.vm import Vm

_MAX_METHODS = 0xFFFF
_FIRST_WITH_SERIAL_IDS = 26


def methods_of(vm: Vm, klass: int) -> tuple[int, ...]:
    array = vm.structs.read(klass, "InstanceKlass", "_methods")
    return vm.memory.words(array + WORD, min(vm.memory.u32(array), _MAX_METHODS))


def numbered_method(vm: Vm, klass: int, number: int) -> Method:
    """A class's method by its number, which is its index unless the class has been redefined."""
    read, methods = vm.structs.read, methods_of(vm, klass)
    for method in (*methods[number : number + 1], *methods):
        if read(read(method, "Method", "_constMethod"), "ConstMethod", "_method_idnum") == number:
            return vm.metadata.method(method)
    raise TargetError(f"a method of {vm.heap.class_title(klass)} no longer exists")


def jni_method(vm: Vm, method_id: int) -> Method:
    """The method of a `jmethodID`. That points to it, or from JDK 26 on is a number that its class lists."""
    if vm.release < _FIRST_WITH_SERIAL_IDS:
        return vm.metadata.method(vm.memory.u64(method_id))
    for classes in vm.heap.classes_by_name().values():
        for klass in classes:
            table = vm.structs.read(klass, "InstanceKlass", "_methods_jmethod_ids")
            ids = vm.memory.words(table + WORD, min(vm.memory.u64(table), _MAX_METHODS)) if table else ()
            if method_id in ids:
                return numbered_method(vm, klass, ids.index(method_id))
    raise TargetError(f"no loaded class has the method {method_id:#x}")
