"""CPython, as the walk and the commands see it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from mixbt.languages.statics import static_field
from mixbt.lookup.index import Lookup
from mixbt.model.causes import PENDING, Cause, Failure
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame, ManagedFrame
from mixbt.model.locks import Activity
from mixbt.model.runtime import Code, Cursor
from mixbt.model.threads import ManagedThread
from mixbt.model.values import Object, Value
from mixbt.process.target import Target
from mixbt.runtimes.python.code.code_objects import NAME, CodeObjects
from mixbt.runtimes.python.exceptions import Exceptions
from mixbt.runtimes.python.executors import Executors
from mixbt.runtimes.python.gil import Gils
from mixbt.runtimes.python.heap.modules import Modules
from mixbt.runtimes.python.heap.objects import Objects
from mixbt.runtimes.python.layout import checks
from mixbt.runtimes.python.layout.discovery import find_build
from mixbt.runtimes.python.layout.releases import DEBUG_OFFSETS
from mixbt.runtimes.python.stack.cursor import PythonCursor
from mixbt.runtimes.python.stack.greenlets import Greenlets
from mixbt.runtimes.python.stack.runs import Runs
from mixbt.runtimes.python.stack.threads import Threads
from mixbt.runtimes.python.vm import Vm
from mixbt.runtimes.python.waits import Waits

if TYPE_CHECKING:
    from mixbt.model.tasks import AwaitChain, Pool, SearchProgress


def attach(target: Target, lookup: Lookup) -> Python | None:
    build = find_build(target)
    if build is None:
        return None
    vm = Vm(target, build)
    try:
        checks.check(vm)
    except TargetError as error:
        if checks.is_starting(vm):
            return None
        raise TargetError(f"this build of CPython {build.version} fails the layout check: {error}") from None
    return Python(vm, lookup)


class Python:
    name = NAME

    def __init__(self, vm: Vm, lookup: Lookup) -> None:
        self.version: str | None = vm.build.version
        self._vm, self._lookup = vm, lookup
        self._objects = Objects(vm)
        self._codes = CodeObjects(vm)
        self._runs = Runs(self._objects, self._codes, Greenlets(vm.target, lookup))
        self._threads = Threads(vm, self._runs)
        self._exceptions = Exceptions(self._objects, self._codes)
        self._gils = Gils(vm, self._threads)
        self._executors = Executors(self._objects, self._threads, self._gils)
        self._waits = Waits(self._objects, self._threads, self._executors)
        self._modules = Modules(self._objects)

    def status(self) -> Iterable[str]:
        vm = self._vm
        yield f"interpreter: in {vm.build.module.path}"
        source = "its debug offsets" if vm.minor in DEBUG_OFFSETS else f"the table for 3.{vm.minor}"
        yield f"layouts: from {source}, checked against the process"
        for name, holder in self._gils.holders().items():
            yield f"{name} is held by thread {holder.tid}"

    def cursor(self, tid: int) -> Cursor:
        return PythonCursor(self._vm, self._lookup, self._threads, self._runs, tid)

    def threads(self) -> Iterable[ManagedThread]:
        return self._threads.listed()

    def unlisted_threads(self) -> str | None:
        return "suspended greenlets" if self._runs.greenlets.are_loaded() else None

    def frames(self, thread: ManagedThread) -> Iterator[ManagedFrame]:
        return self._threads.frames(thread)

    def code_at(self, address: int) -> Code | None:
        """CPython generates no code, and keeps no index of its bytecode."""
        return None

    def value_at(self, address: int) -> Value:
        return self._objects.value_or_reason(address)

    def activity(self, thread: ManagedThread) -> Activity:
        for_gil = self._gils.activity(thread)
        return for_gil if for_gil.wait else self._waits.activity(thread)

    def await_chains(self, progress: SearchProgress | None) -> Iterable[AwaitChain]:
        from mixbt.runtimes.python.tasks import Tasks

        return Tasks(self._objects, self._modules, self._runs).chains()

    def pools(self) -> Iterable[Pool]:
        return self._executors.pools() if "concurrent.futures.thread" in self._modules.by_name() else ()

    def static(self, type_name: str, field: str) -> Value:
        return static_field(self.statics_of(type_name), field)

    def statics_of(self, type_name: str) -> Object:
        return self._modules.globals_of(type_name)

    def type_names(self) -> Iterable[str]:
        return self._modules.by_name()

    def current_exception(self, thread: ManagedThread) -> Value:
        readers = (self._exceptions.raised, self._exceptions.handled)
        return next(
            filter(None, (read(state) for read in readers for state in self._threads.states(thread))), None
        )

    def failure(self, thread: ManagedThread, stack: Sequence[ManagedFrame | MachineFrame]) -> Failure | None:
        if stack:
            from mixbt.runtimes.python.fatal_errors import fatal_error

            if failure := fatal_error(self._vm, self._lookup, stack):
                return failure
        raised = next(filter(None, map(self._exceptions.raised, self._threads.states(thread))), None)
        return Failure(PENDING, raised) if raised else None

    def causes(self, exception: Object) -> list[Cause]:
        return self._exceptions.causes(exception)

    def monitors(self, thread: ManagedThread, frames: Sequence[ManagedFrame]) -> dict[int, list[str]]:
        """The GIL counts as held by the innermost frame."""
        held = [name for name, holder in self._gils.holders().items() if holder == thread]
        return {0: held} if held and frames else {}
