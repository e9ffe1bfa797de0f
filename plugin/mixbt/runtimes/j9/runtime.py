"""OpenJ9 as the walk sees it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

from mixbt.lookup.index import Lookup
from mixbt.model.arch import X86_64
from mixbt.model.causes import Cause, Failure
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame, ManagedFrame
from mixbt.model.locks import Activity, Stall
from mixbt.model.runtime import SIGFPE, SIGSEGV, Code, Cursor, Runtime
from mixbt.model.threads import ManagedThread
from mixbt.model.values import Object, Slot, Value
from mixbt.process.target import Target
from mixbt.runtimes.common.caches import per_stop
from mixbt.runtimes.common.fallbacks import on_error
from mixbt.runtimes.j9.code.methods import RUNTIME
from mixbt.runtimes.j9.dumps import OwnDump, own_dump
from mixbt.runtimes.j9.layout.constants import ASSUMPTIONS, Part
from mixbt.runtimes.j9.layout.discovery import find_vm
from mixbt.runtimes.j9.layout.vm import Vm
from mixbt.runtimes.j9.services import Services
from mixbt.runtimes.j9.stack.cursor import J9Cursor
from mixbt.runtimes.j9.stack.frames import JavaFrame
from mixbt.runtimes.j9.stack.java_stack import JavaStack
from mixbt.runtimes.j9.virtual.unmounted import UnmountedThreads

if TYPE_CHECKING:
    from mixbt.model.verifier_maps import VerifierMap
    from mixbt.runtimes.j9.locks.waits import Waits

_NULL_PAGE = 4096


def attach(target: Target, lookup: Lookup) -> Runtime | None:
    found = find_vm(target)
    if found is None:
        return None
    vm = Vm(target, found)
    if Part.FRAMES in vm.proof.contradictions:
        raise TargetError(vm.proof.contradictions[Part.FRAMES])
    return J9Runtime(Services(vm, lookup))


class J9Runtime(Runtime):
    name = RUNTIME

    def __init__(self, services: Services) -> None:
        self._services = services
        self._vm = services.vm
        self._threads = services.threads
        self._unmounted = UnmountedThreads(services)
        self._target = services.vm.target
        services.lookup.add_stack_maps(services.jit)

    @cached_property
    @on_error(None)
    def version(self) -> str | None:  # type: ignore[override]
        return (self._vm.system_property("java.vm.version") or "").rpartition("openj9-")[2] or None

    def status(self) -> Iterable[str]:
        vm = self._vm
        references = "compressed" if vm.compressed_references else "full"
        jit = "JIT" if vm.optional(vm.address, "J9JavaVM", "jitConfig") else "interpreter only"
        yield f"J9JavaVM at {vm.address:#x}; {references} references; {jit}"
        yield f"layouts from the DDR blob {vm.blob_origin}"
        total = len(ASSUMPTIONS)
        yield f"the blob states {total - vm.proof.unstated} of the {total} constants that are relied on"
        for part, contradiction in vm.proof.contradictions.items():
            yield f"{part.value} are left out: {contradiction}"
        if dump := self._own_dump:
            cause = (
                f"thread {dump.crashed} took signal {dump.signal}" if dump.crashed else "it recorded no crash"
            )
            yield f"the VM wrote this dump itself, and such a core always says SIGSEGV; {cause}"

    def cursor(self, tid: int) -> Cursor:
        return J9Cursor(self._services, partial(self._stack_of_tid, tid))

    def threads(self) -> Iterable[ManagedThread]:
        yield from self._threads
        yield from (each.thread for each in self._unmounted.by_address().values())

    def frames(self, thread: ManagedThread) -> Iterator[ManagedFrame]:
        """The frames, of which none is read until one is wanted."""
        if thread.is_virtual:
            from mixbt.runtimes.j9.virtual.threads import frames_of

            yield from frames_of(self._services, self._unmounted.by_address()[thread.address].record)
        else:
            yield from self._stack(thread.address, thread.tid).frames()

    def code_at(self, address: int) -> Code | None:
        jit = self._services.jit
        body = jit.body_at(address)
        if body is None:
            return Code("JIT trampoline or thunk") if jit.in_code_cache(address) else None
        *inlined, (method, bci) = body.places(address)
        sites = [*(each.site("inlined", at) for each, at in inlined), method.site("jit", bci)]
        return Code("JIT code", sites, body.start)

    def current_exception(self, thread: ManagedThread) -> Value:
        address = 0 if thread.is_virtual else self._vm.field(thread.address, "J9VMThread", "currentException")
        return self._services.heap.value(address) if address else None

    def failure(self, thread: ManagedThread, stack: Sequence[ManagedFrame | MachineFrame]) -> Failure | None:
        from mixbt.languages.java.exceptions import failure

        return failure(self.current_exception(thread), stack)

    def causes(self, exception: Object) -> list[Cause]:
        from mixbt.languages.java.exceptions import causes
        from mixbt.runtimes.j9.failures import thrown_from

        return causes(exception, RUNTIME, lambda each: thrown_from(self._services, each))

    def activity(self, thread: ManagedThread) -> Activity:
        return self._waits.activity(thread)

    def monitors(self, thread: ManagedThread, frames: Sequence[ManagedFrame]) -> dict[int, list[str]]:
        return self._waits.monitors(thread, frames)

    def unlisted_threads(self) -> str | None:
        if self._unmounted.are_all_listed():
            return None
        return ("some of " if self._unmounted.by_address() else "") + "OpenJ9's unmounted virtual threads"

    def is_moving_objects(self) -> bool:
        return self._services.heap.collector.is_collecting()

    def stall(self) -> Stall | None:
        return self._waits.stall()

    @cached_property
    def _waits(self) -> Waits:
        from mixbt.runtimes.j9.locks.waits import Waits

        return Waits(self._services, self._unmounted, self)

    def value_at(self, address: int) -> Value:
        return self._services.heap.value(address)

    def statics_of(self, type_name: str) -> Object:
        return self._services.heap.statics_of(type_name)

    def type_names(self) -> Iterable[str]:
        return self._services.heap.classes_by_name()

    def jni_object(self, handle: int) -> Value:
        from mixbt.runtimes.j9.heap.handles import referent

        return referent(self._services, handle)

    def jni_method(self, method_id: int) -> str:
        return self._services.methods.at(self._vm.field(method_id, "J9JNIMethodID", "method")).function

    def jni_locals(self, thread: ManagedThread, frames: Sequence[ManagedFrame]) -> Iterable[Slot]:
        from mixbt.runtimes.j9.heap.handles import pooled_locals

        return () if thread.is_virtual else pooled_locals(self._services, thread.address, frames)

    def verifier_map(self, frame: ManagedFrame) -> VerifierMap | None:
        from mixbt.model.verifier_maps import VerifierMap

        if not isinstance(frame, JavaFrame) or (method := frame.method) is None:
            return None
        entries = self._services.code_of(method).verifier_types()
        return VerifierMap(method.function, method.descriptor, method.is_native, frame.bci, entries)

    def expects_signal(self, number: int, frame: MachineFrame, fault_address: int | None) -> bool:
        """Whether the signal is part of normal work.

        Compiled null checks trap, and on x86-64 divisions (compiler/runtime/SignalHandler.c).
        """
        is_division = number == SIGFPE and self._vm.target.arch is X86_64
        is_null_check = number == SIGSEGV and (fault_address or 0) < _NULL_PAGE
        return (is_division or is_null_check) and self._services.jit.body_at(frame.pc) is not None

    def true_signal(self, tid: int) -> int | None:
        dump = self._own_dump
        if dump is None:
            return None
        own_id = dump.writer if tid in self._vm.target.thread_ids() else tid
        return dump.signal if own_id == dump.crashed else 0

    @cached_property
    def _own_dump(self) -> OwnDump | None:
        return own_dump(self._vm, self._threads)

    def _stack_of_tid(self, tid: int) -> JavaStack | None:
        thread = self._threads.find(tid)
        return None if thread is None else self._stack(thread, tid)

    @per_stop
    def _stack(self, thread: int, tid: int | None) -> JavaStack:
        return JavaStack(self._services, thread, tid)
