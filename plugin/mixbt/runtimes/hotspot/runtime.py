"""Finds HotSpot in a target, and answers for it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from mixbt.lookup.index import Lookup
from mixbt.model.causes import Cause, Failure
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame, ManagedFrame
from mixbt.model.locks import Activity, Stall
from mixbt.model.log import dropped
from mixbt.model.runtime import Code, Cursor, Runtime
from mixbt.model.threads import ManagedThread
from mixbt.model.values import Object, Slot, Value
from mixbt.process.modules import Module
from mixbt.process.target import Target
from mixbt.runtimes.common.caches import per_stop
from mixbt.runtimes.common.fallbacks import on_error
from mixbt.runtimes.hotspot.heap.moved import MovedError
from mixbt.runtimes.hotspot.layout.platforms import NAME
from mixbt.runtimes.hotspot.layout.structs import STRUCTS_SYMBOL, VmStructs
from mixbt.runtimes.hotspot.vm import Vm

if TYPE_CHECKING:
    from mixbt.runtimes.hotspot.locks.waits import Waits
    from mixbt.runtimes.hotspot.stack.server import Server

_LIBRARY = "libjvm.so"
_TESTED_RELEASES = (8, 11, 17, 21, 25, 26, 27)
_SET_BY_CONSTRUCTOR = "gHotSpotVMStructEntryArrayStride"


def attach(target: Target, lookup: Lookup) -> Runtime | None:
    module = _find_module(target)
    if module is None:
        return None
    try:
        stride = target.exported(_SET_BY_CONSTRUCTOR, module)
        if stride is not None and not target.memory.u64(stride):
            return None
        structs = VmStructs(target, module)
        if not structs.has("Method", "_constMethod"):
            raise TargetError("its tables are empty, or it is older than JDK 8")
        vm = Vm(target, lookup, module, structs)
    except TargetError as error:
        if module.file is None:
            raise TargetError(str(error), f"supply {module.path} under the sysroot") from None
        if target.live and not target.memory.readable(target.exported(STRUCTS_SYMBOL, module) or 0):
            return None
        raise
    if vm.code_high <= vm.code_low or not vm.code_low:
        return None
    # Only a VM with generated code has a frame pointer to describe.
    return _ServerRuntime(vm) if structs.has("JavaFrameAnchor", "_last_Java_fp") else _ZeroRuntime(vm)


def _find_module(target: Target) -> Module | None:
    """The module that holds HotSpot. OpenJ9 has libraries of the same name, without the tables."""
    candidates = [module for module in target.modules if module.name == _LIBRARY]
    for module in (*candidates, target.program):
        if module is not None and target.exported(STRUCTS_SYMBOL, module) is not None:
            return module
    absent = next((module for module in candidates if module.file is None), None)
    if absent is not None and not any("j9" in module.name for module in target.modules):
        target.report(f"{absent.path} is missing or another build; supply it for Java frames")
    return None


class _HotSpot(Runtime):
    name = NAME

    def __init__(self, vm: Vm) -> None:
        self._vm, self._target = vm, vm.target
        self._server: Server | None = None
        self.version = self._identity("_s_vm_release")
        if self.version and vm.release == 8:
            self.version = f"8 (HotSpot {self.version})"

    def status(self) -> Iterable[str]:
        yield (self._identity("_s_internal_vm_info_string") or "HotSpot").partition(", built")[0]
        yield f"layouts from the VMStructs tables of {self._vm.module.path}"
        if self._vm.release not in _TESTED_RELEASES:
            yield f"JDK {self._vm.release} is untested; frames that fail a check are left out"

    def threads(self) -> Iterator[ManagedThread]:
        return iter(self._platform_threads())

    def activity(self, thread: ManagedThread) -> Activity:
        return self._waits.activity(thread)

    def monitors(self, thread: ManagedThread, frames: Sequence[ManagedFrame]) -> dict[int, list[str]]:
        return self._waits.monitors(thread, frames)

    def stall(self) -> Stall | None:
        from mixbt.runtimes.hotspot.locks.internal import late_threads

        late = late_threads(self._vm)
        threads = tuple(thread for thread in self._platform_threads() if thread.address in late)
        return Stall("a safepoint or handshake of the JVM", threads) if threads else None

    def is_moving_objects(self) -> bool:
        return self._vm.heap.is_collecting()

    def lock_name(self, address: int) -> str | None:
        from mixbt.runtimes.hotspot.locks.internal import lock_name

        return lock_name(self._vm, address)

    @cached_property
    def _waits(self) -> Waits:
        from mixbt.runtimes.hotspot.locks.waits import Waits

        return Waits(self._vm, self, self._platform_threads)

    @per_stop
    def _platform_threads(self) -> list[ManagedThread]:
        ids = self._vm.threads.target_ids()
        return [ManagedThread(tid, self._thread_name(address), address) for address, tid in ids.items()]

    def current_exception(self, thread: ManagedThread) -> Value:
        pending = self._vm.structs.read(thread.address, "ThreadShadow", "_pending_exception")
        return self._vm.heap.root_value(pending) if pending else None

    def failure(self, thread: ManagedThread, stack: Sequence[ManagedFrame | MachineFrame]) -> Failure | None:
        from mixbt.languages.java.exceptions import failure
        from mixbt.runtimes.hotspot.failures import may_be_dispatching, out_of_memory

        # A thread that has taken no signal may be in its handler for uncaught exceptions.
        is_walked = (
            thread.tid and not stack and may_be_dispatching(self._vm, thread.address, self._dispatcher())
        )
        frames = self.frames(thread) if is_walked else stack
        return out_of_memory(self._vm, stack) or failure(self.current_exception(thread), frames)

    @per_stop
    def _dispatcher(self) -> int | None:
        from mixbt.runtimes.hotspot.failures import dispatcher

        return dispatcher(self._vm)

    def causes(self, exception: Object) -> list[Cause]:
        from mixbt.languages.java.exceptions import causes
        from mixbt.runtimes.hotspot.failures import thrown_from

        return causes(exception, NAME, lambda each: thrown_from(self._vm, each))

    def value_at(self, address: int) -> Value:
        return self._vm.heap.value_at(address)

    def statics_of(self, type_name: str) -> Object:
        return self._vm.heap.statics_of(type_name)

    def type_names(self) -> Iterable[str]:

        return self._vm.heap.classes_by_name()

    def jni_object(self, handle: int) -> Value:
        from mixbt.runtimes.hotspot.heap.handles import referent

        return referent(self._vm, handle, lambda thread: self.frames(ManagedThread(None, None, thread)))

    def jni_method(self, method_id: int) -> str:
        from mixbt.runtimes.hotspot.heap.method_ids import jni_method

        return jni_method(self._vm, method_id).name

    def jni_locals(self, thread: ManagedThread, frames: Sequence[ManagedFrame]) -> Iterable[Slot]:
        from mixbt.runtimes.hotspot.heap.handles import local_handles

        return () if thread.tid is None else local_handles(self._vm, thread.address, frames)

    @on_error(False)
    def expects_signal(self, number: int, frame: MachineFrame, fault_address: int | None) -> bool:
        from mixbt.runtimes.hotspot.signals import is_expected

        return is_expected(self._vm, self._server, number, frame, fault_address)

    @on_error(None)
    def _identity(self, field: str) -> str | None:
        structs = self._vm.structs
        return structs.text(structs.static("Abstract_VM_Version", field))

    def _thread_name(self, thread: int) -> str | None:
        heap = self._vm.heap
        try:
            return heap.text(heap.child(self._vm.thread_object(thread), "name"))
        except MovedError as error:
            self._vm.target.report(f"threads may lack their Java names: {error}")
        except TargetError as error:
            dropped(error)
        return None


class _ServerRuntime(_HotSpot):
    _server: Server

    def __init__(self, vm: Vm) -> None:
        from mixbt.runtimes.hotspot.stack.server import Server
        from mixbt.runtimes.hotspot.stack.server_cursor import ServerCursor

        super().__init__(vm)
        self._server, self._new_cursor = Server(vm), ServerCursor
        vm.lookup.add_stack_maps(self._server)

    def threads(self) -> Iterator[ManagedThread]:
        """The platform threads, and then the virtual ones that no carrier is running.

        An unmounted virtual thread has no id, and its record is its Java object.
        """
        yield from super().threads()
        yield from self._unmounted_threads()[0]

    def unlisted_threads(self) -> str | None:
        _, are_all = self._unmounted_threads()
        return None if are_all else "unmounted virtual threads"

    @per_stop
    def _unmounted_threads(self) -> tuple[list[ManagedThread], bool]:
        """Those that can be listed, and whether they are all."""
        found: list[ManagedThread] = []
        if not self._vm.structs.has("JavaThread", "_vthread"):
            return found, True
        from mixbt.runtimes.hotspot.stack.virtual_threads import unmounted_threads, virtual_name

        try:
            for thread in unmounted_threads(self._vm):
                found.append(ManagedThread(None, virtual_name(self._vm, thread), thread, is_virtual=True))
        except TargetError as error:
            self._vm.target.report(f"unmounted virtual threads are missing: {error}")
            return found, False
        return found, True

    def current_exception(self, thread: ManagedThread) -> Value:
        return None if thread.is_virtual else super().current_exception(thread)

    def cursor(self, tid: int) -> Cursor:
        return self._new_cursor(self._server, tid)

    def frames(self, thread: ManagedThread) -> Iterator[ManagedFrame]:
        if thread.is_virtual:
            from mixbt.runtimes.hotspot.stack.continuations import heap_frames
            from mixbt.runtimes.hotspot.stack.virtual_threads import continuation_of

            return heap_frames(self._server, continuation_of(self._vm, thread.address))
        return self._new_cursor(self._server, thread.tid, thread.address).own_frames(thread)

    def code_at(self, address: int) -> Code | None:
        return self._server.code_at(address) if self._vm.code_low <= address < self._vm.code_high else None


class _ZeroRuntime(_HotSpot):
    def __init__(self, vm: Vm) -> None:
        from mixbt.runtimes.hotspot.stack.zero import Zero, ZeroCursor

        super().__init__(vm)
        self._zero, self._new_cursor = Zero(vm), ZeroCursor

    def cursor(self, tid: int) -> Cursor:
        return self._new_cursor(self._zero, tid)

    def frames(self, thread: ManagedThread) -> Iterator[ManagedFrame]:
        return self._zero.frames(thread.address)

    def code_at(self, address: int) -> Code | None:
        return None
