"""Finds a loaded class by its name, to read its static fields."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from mixbt.languages.statics import not_initialised, only_class
from mixbt.model.errors import TargetError
from mixbt.model.values import Object

if TYPE_CHECKING:
    from mixbt.runtimes.hotspot.vm import Vm

_MAX_CLASSES = 2_000_000


def statics_of(vm: Vm, type_name: str) -> Object:
    """The static fields of the class that Java calls `type_name`."""
    klass = only_class(type_name, classes_by_name(vm).get(type_name, ()))
    if not is_initialised(vm, klass):
        raise not_initialised(type_name)
    return vm.heap.statics_of(klass)


def classes_by_name(vm: Vm) -> dict[str, list[int]]:
    """The loaded classes, less those of arrays."""
    found = vm.classes_by_name
    if not found:
        listed: dict[str, list[int]] = {}
        for klass in all_classes(vm):
            name = vm.metadata.internal_name(klass)
            if not name.startswith("["):
                listed.setdefault(name.replace("/", "."), []).append(klass)
        found.update(listed)
    return found


def is_initialised(vm: Vm, klass: int) -> bool:
    state = vm.structs.read(klass, "InstanceKlass", "_init_state")
    return state == vm.structs.constant("InstanceKlass::fully_initialized")


def all_classes(vm: Vm) -> Iterator[int]:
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
