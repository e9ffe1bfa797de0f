"""Await chains: the async methods that have not finished, each with its line and variables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

from mixbt.formats.dotnet.il import constant_stored_before
from mixbt.formats.dotnet.metadata import METHOD_DEF, TYPE_DEF
from mixbt.languages.dotnet import tasks
from mixbt.languages.dotnet.hoisted import source_variables
from mixbt.model.errors import TargetError
from mixbt.model.frames import ManagedFrame, Site
from mixbt.model.log import dropping
from mixbt.model.tasks import AwaitChain, SearchProgress
from mixbt.model.threads import ManagedThread
from mixbt.model.values import Object, Variable
from mixbt.runtimes.clr.code.methods import Method
from mixbt.runtimes.clr.code.places import NAME
from mixbt.runtimes.clr.heap.loaded_types import MAX_INSTANTIATIONS, LoadedTypes
from mixbt.runtimes.clr.heap.modules import Modules
from mixbt.runtimes.clr.heap.search import HeapSearch
from mixbt.runtimes.clr.heap.type_system import Type
from mixbt.runtimes.clr.layout.assemblies import base_name
from mixbt.runtimes.clr.vm import Vm
from mixbt.runtimes.clr.waits import Waits
from mixbt.runtimes.common.caches import per_stop

_BOXES = (tasks.BOX, tasks.BOX.replace(".AsyncStateMachineBox", ".DebugFinalizableAsyncStateMachineBox"))
_METHOD_LIST = 5


class _AsyncFrame(ManagedFrame):
    __slots__ = ("_in_scope", "_machine")

    def __init__(self, site: Site, machine: Object, in_scope: set[int]) -> None:
        super().__init__(site, None, None)
        self._machine, self._in_scope = machine, in_scope

    def local_variables(self) -> Sequence[Variable]:
        return source_variables([Variable("this", self._machine)], (), self._in_scope)


class Tasks:
    def __init__(self, runtime: Vm, waits: Waits) -> None:
        self._waits = waits
        self._runtime, self._target = runtime, runtime.target
        self._types = runtime.places.types
        self._search = HeapSearch(runtime.target.memory, self._types.collector)

    def prepare(self, progress: SearchProgress | None) -> None:
        if types := self._box_types():
            self._search.prepare(types, progress)

    def chains(self, progress: SearchProgress | None) -> Iterator[AwaitChain]:
        """One chain for each async method that awaits no other."""
        try:
            types = self._box_types()
            hits = self._search.find(types, self._thread_objects(), progress) if types else []
        except TargetError as error:
            raise error.within(".NET's heap cannot be searched") from None
        boxes, waits = [box for hit in hits if (box := self._box(hit))], self._waits
        blocked: dict[int | None, list[ManagedThread]] = {}
        for thread in self._runtime.threads():
            with dropping(TargetError):
                if task := waits.task_of(thread):
                    blocked.setdefault(task.address, []).append(thread)
        methods = {box.address for box in boxes}
        outer = {
            next((task.address for task in self._callers(box) if task.address in methods), None)
            for box in boxes
        }
        for box in boxes:
            if box.address in outer:
                continue
            chain, source = [box, *self._callers(box)], tasks.awaited(box)
            runner = None if source else waits.runner_of(box)
            threads = [thread for task in chain for thread in blocked.get(task.address, ())]
            if frames := self.frames(chain[1:] if runner else chain):
                yield AwaitChain(source and _awaited_name(source), frames, threads, runner)

    def frames(self, chain: Sequence[Object]) -> list[ManagedFrame]:
        """A frame for each async method among these tasks."""
        frames: list[ManagedFrame] = []
        for task in chain:
            if found := tasks.state_machine(task):
                machine, state = found
                site, in_scope = self._place(self._types.type_of(task.address or 0), machine.address, state)
                frames.append(_AsyncFrame(site, machine, in_scope))
        return frames

    def _thread_objects(self) -> Iterator[int]:
        for thread in self._runtime.threads():
            with dropping(TargetError):
                if address := self._runtime.thread_list.managed_object(thread.address):
                    yield address

    def _box(self, address: int) -> Object | None:
        """The unfinished method at a hit. No task wakes a copy that the collector has left behind."""
        with dropping(TargetError):
            box = self._runtime.value_at(address)
            if isinstance(box, Object) and tasks.state_machine(box):
                source = tasks.awaited(box)
                if source is None or tasks.is_finished(source) is not False:
                    return box
                return box if address in self._successors(source.address or 0) else None
        return None

    @per_stop
    def _successors(self, address: int) -> dict[int | None, Object]:
        with dropping(TargetError):
            if isinstance(task := self._runtime.value_at(address), Object):
                return {each.address: each for each in tasks.successors(task)}
        return {}

    def _callers(self, task: Object) -> Iterator[Object]:
        """The tasks that await this one in turn. Of several that await one task, this follows the first."""
        seen = {task.address}
        while following := next(iter(self._successors(task.address or 0).values()), None):
            if following.address in seen:
                return
            if len(seen) == tasks.MAX_CHAIN:
                self._target.report(f"an await chain is cut after its innermost {tasks.MAX_CHAIN:,} tasks")
                return
            seen.add(following.address)
            yield following
            task = following

    def _place(self, box: Type, address: int | None, state: int) -> tuple[Site, set[int]]:
        if not (address or box.arguments):
            raise TargetError(f"the type {box.name} is damaged: it names no state machine")
        # A debug build's state machine is an object, and its box is shared with other such types.
        return self._place_in(self._types.type_of(address) if address else box.arguments[-1], state)

    @per_stop
    def _place_in(self, machine: Type, state: int) -> tuple[Site, set[int]]:
        """The await with this number, and the variables that are in scope there."""
        assembly = machine.assembly
        metadata = assembly.metadata
        rows = metadata.members(TYPE_DEF, machine.row, _METHOD_LIST, METHOD_DEF)
        row = next((row for row in rows if metadata.method_name(row) == "MoveNext"), 0)
        method = Method(machine, row, (), machine.name)
        site = Site(NAME, "async", method.name, module=assembly.name)
        pdb = None if assembly.problem or assembly.is_edited or not row else assembly.pdb
        offset = None
        with dropping(TargetError):
            # The compiler also numbers awaits that cannot be reached, so their order will not do.
            offsets, code = (pdb.await_offsets(row), method.il_code()) if pdb else ([], b"")
            offset = next((each for each in offsets if constant_stored_before(code, each) == state), None)
        point = pdb.point_at(row, offset) if pdb and offset is not None else None
        if pdb is None or offset is None or point is None:
            return site, set()
        path = pdb.document(point.document)
        site = site._replace(file=base_name(path), line=point.line, column=point.column, source_path=path)
        return site._replace(source_record=pdb.source(point.document)), pdb.hoisted_in_scope(row, offset)

    def _box_types(self) -> set[int]:
        modules, loaded = (
            Modules(self._target.memory, self._runtime.layout),
            LoadedTypes(self._target, self._types),
        )
        core = modules.core_library
        metadata = self._types.assemblies.of(core).metadata
        defined = loaded.defined_in(core, metadata.counts[TYPE_DEF])
        rows = {row for row, _ in defined if metadata.type_name(TYPE_DEF, row) in _BOXES}
        found = set()
        for module in modules if rows else ():
            for handle in islice(loaded.instantiations(module), MAX_INSTANTIATIONS):
                each = self._types.type(handle)
                if each.is_generic and each.row in rows and each.module == core:
                    found.add(handle)
        return found


def _awaited_name(source: Object) -> str:
    """A finished task is not to blame. The method then waits in the queue of a context or of the pool."""
    return "a thread to resume on" if tasks.is_finished(source) else tasks.short_name(source)
