"""CoreCLR, as the walk and the commands see it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, reduce
from itertools import islice
from operator import or_
from typing import TYPE_CHECKING

from mixbt.lookup.index import Lookup
from mixbt.model.arch import PAGE, WORD_MASK, X86_64
from mixbt.model.causes import Cause, Failure
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame, ManagedFrame
from mixbt.model.locks import Activity
from mixbt.model.log import dropping
from mixbt.model.runtime import SIGFPE, SIGSEGV, Code, Cursor, Runtime
from mixbt.model.stack_maps import StackMap
from mixbt.model.tasks import AwaitChain, Pool, SearchProgress
from mixbt.model.threads import ManagedThread
from mixbt.model.values import BEING_MOVED, Object, Value
from mixbt.process.target import Target
from mixbt.runtimes.clr.code.code_map import JIT
from mixbt.runtimes.clr.code.places import NAME
from mixbt.runtimes.clr.layout.discovery import Layout, find_layouts
from mixbt.runtimes.clr.stack.cursor import ClrCursor
from mixbt.runtimes.clr.vm import Vm

if TYPE_CHECKING:
    from mixbt.runtimes.clr.statics import Statics
    from mixbt.runtimes.clr.tasks import Tasks
    from mixbt.runtimes.clr.waits import Waits

_ACTIVATION_SIGNAL = 34
_LARGEST_PAGE = 64 << 10
_POOL_THREAD = ".NET TP Worker"
_FRAMES_FOR_STATUS = 1000


def attach(target: Target, lookup: Lookup) -> Runtime | None:
    """.NET as a runtime. Of several copies, it reads the one that the stopped thread was in last."""
    runtimes = [ClrRuntime(target, lookup, layout) for layout in find_layouts(target)]
    if len(runtimes) > 1:
        runtimes.sort(key=ClrRuntime.innermost_sp)
    if not runtimes:
        return None
    runtimes[0].report_other_copies()
    lookup.add_stack_maps(runtimes[0])
    return runtimes[0]


class ClrRuntime(Vm, Runtime):
    name = NAME

    def __init__(self, target: Target, lookup: Lookup, layout: Layout) -> None:
        super().__init__(target, lookup, layout)
        self.version = layout.version
        self.places.types.statics_of = self.statics_of

    def status(self) -> Iterable[str]:
        yield f"CoreCLR in {self.layout.module.path}"
        yield f"layouts from {self.layout.origin}"
        for path in self._unproven_assemblies():
            yield f"unproven: {path} fits the runtime's records, but the target holds no ID of the build"

    def cursor(self, tid: int) -> Cursor:
        return ClrCursor(self, tid)

    def frames(self, thread: ManagedThread) -> Iterator[ManagedFrame]:
        from mixbt.runtimes.clr.stack.own_view import own_view

        return own_view(self, thread)

    def code_at(self, address: int) -> Code | None:
        place = self.places.at(address, not self.places.is_return_address(address))
        if place is None:
            return None
        if place.code is None:
            return Code("stub", (place.site,), None, place.rule)
        body = place.code.body
        kind = "JIT code" if body.kind == JIT else "ReadyToRun code"
        if body.function.start != body.start:
            kind += " of a catch, finally or filter block"
        return Code(kind, (place.site,), body.start, place.rule)

    def stack_map_at(self, address: int) -> StackMap | None:
        return self.contents.stack_map_at(address)

    def is_moving_objects(self) -> bool:
        return self.places.types.collector.is_known_to_move()

    def current_exception(self, thread: ManagedThread) -> Value:
        address = self.thread_list.exception(thread.address)
        exception = self.value_at(address) if address else None
        if not isinstance(exception, Object):
            return exception if exception == BEING_MOVED else None
        from mixbt.languages.dotnet.exceptions import summarised

        return summarised(exception)

    def failure(self, thread: ManagedThread, stack: Sequence[ManagedFrame | MachineFrame]) -> Failure | None:
        from mixbt.runtimes.clr.failures import failure

        return failure(self, thread.address, stack) if stack else None

    def causes(self, exception: Object) -> list[Cause]:
        from mixbt.languages.dotnet.exceptions import causes
        from mixbt.runtimes.clr.failures import thrown_from

        return causes(exception, lambda each: thrown_from(self, each))

    def activity(self, thread: ManagedThread) -> Activity:
        return self.waits.activity(thread)

    def search_ahead(self, progress: SearchProgress | None) -> None:
        self._tasks.prepare(progress)

    def await_chains(self, progress: SearchProgress | None) -> Iterable[AwaitChain]:
        return self._tasks.chains(progress)

    def pools(self) -> Iterable[Pool]:
        from mixbt.languages.dotnet.thread_pool import pool

        workers = [thread for thread in self.threads() if thread.name == _POOL_THREAD]
        return filter(None, [pool(self.statics_of, workers)] if workers else [])

    @cached_property
    def waits(self) -> Waits:
        from mixbt.runtimes.clr.waits import Waits

        return Waits(self, self.statics_of)

    @cached_property
    def _tasks(self) -> Tasks:
        from mixbt.runtimes.clr.tasks import Tasks

        return Tasks(self, self.waits)

    def statics_of(self, type_name: str) -> Object:
        return self._statics.statics_of(type_name)

    def statics_seen_from(self, type_name: str, sp: int) -> Object:
        return self._statics.statics_of(type_name, sp)

    def type_names(self) -> Iterable[str]:
        return self._statics.types_by_name()

    @cached_property
    def _statics(self) -> Statics:
        from mixbt.runtimes.clr.statics import Statics

        return Statics(self.target, self.layout, self.places.types, self.contents.values, self.thread_list)

    def expects_signal(self, number: int, frame: MachineFrame, fault_address: int | None) -> bool:
        if number == _ACTIVATION_SIGNAL:
            return True
        # One that was sent has no address, and the runtime takes it for a crash.
        if fault_address is None:
            return False
        is_null_check = number == SIGSEGV and self._is_in_first_page(fault_address)
        if not is_null_check and number != SIGFPE:
            return False
        with dropping(TargetError):
            if self.place_of(frame):
                return True
            # The runtime's write barriers and copy helpers fault on behalf of their caller.
            return is_null_check and self.layout.module.covers(frame.pc) and self._is_leaf_helper(frame)
        return False

    def innermost_sp(self) -> int:
        """The sp of this runtime's innermost frame in the stopped thread, or else the highest address."""
        with dropping(TargetError):
            for tid in self.target.thread_ids()[:1]:
                if thread := self.target.thread(tid):
                    frame = (
                        thread.top if self.owns(thread.top) else self.cursor(tid).next_anchor(thread.top.sp)
                    )
                    return frame.sp if frame else WORD_MASK
        return WORD_MASK

    def _unproven_assemblies(self) -> list[str]:
        """The files that nothing proves to be the loaded builds.

        Assemblies are read when a frame needs them, so the stacks are walked first.
        """
        with dropping(TargetError):
            for thread in self.threads():
                with dropping(TargetError):
                    list(islice(self.frames(thread), _FRAMES_FOR_STATUS))
        return self.places.types.assemblies.unproven()

    def _is_in_first_page(self, address: int) -> bool:
        """Whether the address is null, or nearly.

        A fault there is a NullReferenceException; any other is fatal (NULL_AREA_SIZE, in vm/excep.h).
        """
        if address < PAGE or self.target.arch is X86_64:
            return address < PAGE
        bounds = reduce(or_, (mapping.start | mapping.end for mapping in self.target.mappings), _LARGEST_PAGE)
        return bool(self.target.mappings) and address < bounds & -bounds
