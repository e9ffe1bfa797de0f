"""Finds a loaded class by its name, to read its static fields."""

from __future__ import annotations

from collections.abc import Iterator

from mixbt.model.errors import TargetError
from mixbt.model.values import Value
from mixbt.runtimes.hotspot.vm import Vm

_MAX_CLASSES = 2_000_000


def static_value(vm: Vm, type_name: str, field: str) -> Value:
    """A static field of the class that Java calls `type_name`."""
    wanted = type_name.replace(".", "/")
    found = [klass for klass in _classes(vm) if vm.metadata.internal_name(klass) == wanted]
    if not found or wanted.startswith("["):
        raise TargetError(f"the class {type_name} is not loaded")
    if len(found) > 1:
        raise TargetError(f"the class {type_name} is loaded {len(found)} times")
    if not is_initialised(vm, found[0]):
        raise TargetError(f"the class {type_name} is not initialised")
    return vm.heap.static_value(found[0], field)


def is_initialised(vm: Vm, klass: int) -> bool:
    state = vm.structs.read(klass, "InstanceKlass", "_init_state")
    return state == vm.structs.constant("InstanceKlass::fully_initialized")


def _classes(vm: Vm) -> Iterator[int]:
    """Every loaded class: they form a tree under java.lang.Object."""
    child, sibling = (vm.structs.reader("Klass", link) for link in ("_subklass", "_next_sibling"))
    pending = [vm.heap.well_known("Object")]
    seen: set[int] = set()
    while pending:
        klass = pending.pop()
        if not klass:
            continue
        if klass in seen or len(seen) == _MAX_CLASSES:
            raise TargetError("the VM's tree of classes is damaged")
        seen.add(klass)
        yield klass
        pending += child(klass), sibling(klass)
