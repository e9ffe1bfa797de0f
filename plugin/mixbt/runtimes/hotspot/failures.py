"""Where an exception was made (java_lang_Throwable in javaClasses.cpp), and an abort for want of memory."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from mixbt.formats.elf.file import PF_W
from mixbt.languages.causes import MAX_TRACE, RECORDED
from mixbt.languages.java.exceptions import DISPATCHER
from mixbt.model.arch import WORD
from mixbt.model.causes import OUT_OF_MEMORY, Failure
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame, ManagedFrame
from mixbt.model.log import dropping
from mixbt.model.values import Array, Object, Value
from mixbt.runtimes.common.lists import follow
from mixbt.runtimes.hotspot.heap.method_ids import methods_of, numbered_method
from mixbt.runtimes.hotspot.vm import Vm

_OBJECTS = "java.lang.Object[]"
# What -XX:+CrashOnOutOfMemoryError writes for its report (utilities/debug.cpp).
_OUT_OF_MEMORY = re.compile(rb"OutOfMemory encountered: ([ -$&-~]{1,200})\0")
_MAX_SEARCHED = 16 << 20


def thrown_from(vm: Vm, exception: Object) -> list[ManagedFrame]:
    """The frames in which the exception was made, innermost first."""
    first = vm.heap.child(exception.address or 0, "backtrace")
    chunks = follow(first, lambda chunk: _next_chunk(vm, chunk), "an exception's trace")
    return list(islice((frame for chunk in chunks for frame in _frames(vm, chunk)), MAX_TRACE))


def dispatcher(vm: Vm) -> int | None:
    """The address of the method with which the VM passes an uncaught exception to its handler."""
    with dropping(TargetError):
        methods = methods_of(vm, vm.heap.well_known("Thread"))
        return next((each for each in methods if vm.metadata.method(each).name == DISPATCHER), None)
    return None


def may_be_dispatching(vm: Vm, thread: int, method: int | None) -> bool:
    """Whether a thread may be in the method that `dispatcher` gives. It is far quicker than a walk.

    The VM's call of a Java method leaves that method's address in the stack. A virtual thread makes the call
    from Java, where it may be inlined.
    """
    with dropping(TargetError):
        if vm.structs.has("JavaThread", "_vthread") and vm.thread_object(
            thread, "_vthread"
        ) != vm.thread_object(thread):
            return True
        low, high, _ = vm.threads.at(thread)
        last_java_sp = vm.memory.u64(vm.threads.anchor_of(thread))
        if method and low <= last_java_sp < high:
            return method.to_bytes(WORD, "little") in vm.memory.read(last_java_sp, high - last_java_sp)
    return True


def out_of_memory(vm: Vm, stack: Sequence[ManagedFrame | MachineFrame]) -> Failure | None:
    """The VM's own report, from a buffer that is static, or in JDK 8 on the stack of the aborting thread."""
    module, sps = vm.module, [frame.sp for frame in stack if frame.sp]
    if not (sps and module.elf):
        return None
    writable = [each for each in module.elf.segments if each.flags & PF_W]
    spans = [(module.bias + each.address, each.memory_size) for each in writable]
    for start, size in (*spans, (sps[0], sps[-1] - sps[0])):
        with dropping(TargetError):
            if found := _OUT_OF_MEMORY.search(vm.memory.read(start, min(size, _MAX_SEARCHED))):
                return Failure(OUT_OF_MEMORY, message=found[1].decode())
    return None


def _parts(vm: Vm, chunk: int) -> list[Value]:
    array = vm.heap.value(chunk)
    return [value for _, value in array.children(0, WORD)] if isinstance(array, Array) else []


def _next_chunk(vm: Vm, chunk: int) -> int:
    """Releases keep the link at different indexes, but it is the only array of objects after the classes."""
    arrays = [part for part in _parts(vm, chunk) if isinstance(part, Array) and part.type.name == _OBJECTS]
    return arrays[1].address if len(arrays) > 1 else 0


def _frames(vm: Vm, chunk: int) -> Iterator[ManagedFrame]:
    parts = [part for part in _parts(vm, chunk)[:3] if isinstance(part, Array)]
    if [part.type.name for part in parts] != ["short[]", "int[]", _OBJECTS]:
        raise TargetError("this VM records it in an unknown form")
    numbers, places, classes = parts
    for index, mirror in zip(range(min(numbers.length, places.length)), vm.heap.elements(classes.address)):
        number, place = numbers.element(index), places.element(index)
        if not (mirror and isinstance(number, int) and isinstance(place, int)):
            return
        method = numbered_method(vm, vm.heap.mirrored_class(mirror), number & 0xFFFF)
        bci, version = divmod(place & 0xFFFFFFFF, 1 << 16)
        # A class from the shared archive has a version though it was never redefined.
        if vm.memory.u32(vm.heap.cell(mirror, "classRedefinedCount")) not in (0, version):
            site = method.site(RECORDED, None)._replace(uncertain="no line: its class has been redefined")
        else:
            site = method.site(RECORDED, None if method.is_native else bci)
        yield ManagedFrame(site, None, None)
