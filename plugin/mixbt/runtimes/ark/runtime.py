"""ArkCompiler as a runtime."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from mixbt.formats.ark.stack_maps import BYTECODE_OFFSET
from mixbt.lookup.index import Lookup
from mixbt.model.arch import WORD
from mixbt.model.causes import Cause, Failure
from mixbt.model.errors import TargetError
from mixbt.model.frames import STUB, MachineFrame, ManagedFrame, Site
from mixbt.model.log import dropping
from mixbt.model.rules import CFA, Location, UnwindRule, stored_at
from mixbt.model.runtime import Code, Cursor, Runtime
from mixbt.model.stack_maps import StackMap
from mixbt.model.threads import ManagedThread
from mixbt.model.values import Object, Value
from mixbt.process.target import Target
from mixbt.runtimes.ark.code.compiled import Compiled, is_code_file
from mixbt.runtimes.ark.code.scripts import RUNTIME
from mixbt.runtimes.ark.heap.objects import HOLE, is_pointer
from mixbt.runtimes.ark.signs import has_only_foreign_files
from mixbt.runtimes.ark.stack.cursor import ArkCursor
from mixbt.runtimes.ark.stack.hosts import HostFinder
from mixbt.runtimes.ark.stack.naming import INLINED, INTERPRETED, Start, named_frames, stub_site, symbol_site
from mixbt.runtimes.ark.stack.threads import Threads
from mixbt.runtimes.ark.vm import Vm

_FRAMES_SEARCHED = 10_000


def attach(target: Target, lookup: Lookup) -> Runtime | None:
    """Ark as a runtime, unless the files that suggested it are not Ark's.

    The VM says nothing of itself, so all is learnt from the first frames that are met.
    """
    vm = Vm(target, lookup)
    if has_only_foreign_files(vm):
        return None
    runtime = ArkRuntime(vm)
    lookup.add_stack_maps(runtime)
    return runtime


class ArkRuntime(Runtime):
    name = RUNTIME

    def __init__(self, vm: Vm) -> None:
        self._vm = vm
        self._threads = Threads(vm)
        self._hosts = HostFinder(vm)

    @property
    def version(self) -> str | None:  # type: ignore[override]
        if self._vm.heap.release is None:
            self._survey()
        release = self._vm.heap.release
        return release and release.name

    def status(self) -> Iterator[str]:
        vm = self._vm
        self._survey()
        self._name_frames()
        yield from vm.scripts.sources.status()
        numbering, layout = vm.surveyor.proven, self._threads.layout
        if numbering is None:
            yield "no release is proven yet: no thread has an intact chain of JS frames"
            return
        yield f"frame types: as in {numbering.name}, proven by the chain of frames"
        if vm.functions.layout is None:
            yield "functions: no layout is proven, so methods are found by their bytecode addresses"
        else:
            yield "functions: the layout is proven against the .abc file"
        release = vm.heap.release
        yield (
            f"objects: as in {release.name}, by their hidden classes"
            if release
            else "objects: no layout fits"
        )
        if layout is not None:
            yield "JSThread: " + ("from a table" if layout in self._threads.tables else "measured in memory")

    def cursor(self, tid: int) -> Cursor:
        return ArkCursor(self._vm, self._threads, self._hosts, tid)

    def threads(self) -> Iterator[ManagedThread]:
        for tid in self._vm.target.thread_ids():
            js_thread = self._threads.js_thread(tid)
            if js_thread or self._threads.machine_stack(tid):
                yield ManagedThread(tid, None, js_thread.address if js_thread else 0)

    def frames(self, thread: ManagedThread) -> Iterator[ManagedFrame]:
        start = None if thread.tid is None else self._newest(thread.tid)
        for frame in named_frames(self._vm, start) if start else ():
            if frame.site.kind != INLINED:
                frame.site = frame.site._replace(kind=frame.activation.type.name)
            yield frame

    def code_at(self, address: int) -> Code | None:
        vm = self._vm
        mapping = vm.target.mapping_at(address)
        in_file = mapping is not None and is_code_file(mapping.path)
        if not in_file and vm.target.module_at(address) is not None:
            return None
        if not vm.scripts.in_bytecode_file(address):
            sites = self._sites_in_frames(address)
            if code := vm.code.at(address, interrupted=True):
                return self._describe(code, sites)
            if in_file or sites:
                return Code(
                    "generated code" if in_file or sites[0].kind != INTERPRETED else "bytecode", sites
                )
            return None
        methods = vm.scripts.methods_containing(address)
        if not methods:
            return None
        first = methods[0]
        kind = f"bytecode of the record {first.script.abc.record(first.item)}"
        if len(methods) > 1:
            kind = f"bytecode that {len(methods)} methods share"
        return Code(
            kind, [method.site(INTERPRETED, address - first.start) for method in methods], first.start
        )

    def value_at(self, address: int) -> Value:
        if self._vm.heap.release is None:
            self._survey()
        return self._vm.heap.value(address) if is_pointer(address) else None

    def current_exception(self, thread: ManagedThread) -> Value:
        """The value that has been thrown and not yet caught."""
        js_thread = None if thread.tid is None else self._threads.js_thread(thread.tid)
        heap = self._vm.heap
        if js_thread is None or self.version is None or heap.release is None:
            return None
        current_frame = js_thread.address + js_thread.layout.current_frame
        word = self._vm.memory.u64(current_frame - heap.release.exception_to_frame)
        return None if word == HOLE else heap.value(word)

    def failure(self, thread: ManagedThread, stack: Sequence[ManagedFrame | MachineFrame]) -> Failure | None:
        from mixbt.runtimes.ark.exceptions import failure

        thrown = self.current_exception(thread)
        return None if thrown is None else failure(thrown)

    def causes(self, exception: Object) -> list[Cause]:
        from mixbt.runtimes.ark.exceptions import causes

        return causes(exception)

    def stack_map_at(self, address: int) -> StackMap | None:
        return self._vm.code.stack_map_at(address)

    def _newest(self, tid: int) -> Start | None:
        return self._threads.machine_stack(tid) or self._threads.side_stack(tid)

    def _innermost_frames(self, tid: int) -> Iterable[ManagedFrame]:
        start = self._newest(tid)
        return islice(named_frames(self._vm, start), _FRAMES_SEARCHED) if start else ()

    def _survey(self) -> None:
        for tid in self._vm.target.thread_ids():
            with dropping(TargetError):
                if self._newest(tid) and self._vm.surveyor.proven:
                    self._threads.js_thread(tid)
                    return

    def _name_frames(self) -> None:
        """Names each thread's frames, which chooses the source maps that they need."""
        for tid in self._vm.target.thread_ids():
            with dropping(TargetError):
                deque(self._innermost_frames(tid), maxlen=0)

    def _sites_in_frames(self, address: int) -> list[Site]:
        """The sites of the frames that are at an address.

        Only a frame leads to JIT code, and to the functions that were inlined at a call.
        """
        for tid in self._vm.target.thread_ids():
            sites = []
            with dropping(TargetError):
                for frame in self._innermost_frames(tid):
                    if frame.pc == address and frame.site.file:
                        sites.append(frame.site)
                        if frame.site.kind != INLINED:
                            return sites
        return []

    def _describe(self, code: Compiled, sites: list[Site]) -> Code:
        function, arch = code.function, self._vm.target.arch
        if code.kind == STUB:
            return Code(STUB, [stub_site(code.symbol or f"stub {function.method_id}")], function.start)
        if not sites and code.symbol:
            site = code.call_site
            offset = site.levels[0].get(BYTECODE_OFFSET) if site and site.has_own_offset else None
            sites = [symbol_site(code.symbol)._replace(offset=f"bci_{offset.offset}" if offset else None)]
        rule = None
        # It holds once the prologue has run, which is certain only at a call.
        if code.call_site:
            saved = ((arch.fp, stored_at(CFA, -function.fp_delta)), *function.saved)
            return_address = stored_at(CFA, WORD - function.fp_delta)
            rule = UnwindRule(Location(arch.fp, function.fp_delta), return_address, saved, RUNTIME)
        return Code(f"{code.kind.upper()} code", sites, function.start, rule)
