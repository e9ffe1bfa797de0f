"""CoreCLR, as the walk and the commands see it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, reduce
from itertools import islice
from operator import or_
from typing import TYPE_CHECKING

from mixbt.lookup.evaluate import unwind
from mixbt.lookup.index import Lookup
from mixbt.model.arch import PAGE, WORD_MASK, X86_64
from mixbt.model.causes import Cause, Failure
from mixbt.model.errors import CutOffError, TargetError
from mixbt.model.frames import MachineFrame, ManagedFrame, Site
from mixbt.model.gaps import Note
from mixbt.model.locks import Activity
from mixbt.model.log import dropped, dropping
from mixbt.model.runtime import SIGFPE, SIGSEGV, Code, Cursor, Runtime, Step, Stuck
from mixbt.model.stack_maps import StackMap
from mixbt.model.tasks import AwaitChain, Pool, SearchProgress
from mixbt.model.threads import ManagedThread
from mixbt.model.values import BEING_MOVED, NULL, Member, Object, String, Summary, Value
from mixbt.process.modules import Module
from mixbt.process.target import Target
from mixbt.runtimes.clr.code.code_map import JIT, Body
from mixbt.runtimes.clr.code.places import DOUBLE_MAPPED, NAME, UNKNOWN_METHOD, Place, Places
from mixbt.runtimes.clr.layout.discovery import Layout, find_layouts, loaded_runtimes
from mixbt.runtimes.clr.layout.offsets import MismatchError
from mixbt.runtimes.clr.stack.cursor import HELPER_SITE, ClrCursor
from mixbt.runtimes.clr.stack.frame_chain import ExplicitFrame, FrameChain
from mixbt.runtimes.clr.stack.frame_kinds import FrameKinds
from mixbt.runtimes.clr.stack.threads import Threads
from mixbt.runtimes.clr.stack.unwound import UnwoundFrames
from mixbt.runtimes.common.fallbacks import on_error

if TYPE_CHECKING:
    from mixbt.runtimes.clr.heap.statics import Statics
    from mixbt.runtimes.clr.stack.contents import Contents
    from mixbt.runtimes.clr.tasks import Tasks
    from mixbt.runtimes.clr.waits import Waits

_ACTIVATION_SIGNAL = 34
_LARGEST_PAGE = 64 << 10
_NEAR_LIBRARY = 1 << 32
"""The runtime reserves the memory for its generated code beside its library, about 2 GiB of it."""
_POOL_THREAD = ".NET TP Worker"
_MAX_THREAD_NAME = 256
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


class ClrRuntime(Runtime):
    name = NAME

    def __init__(self, target: Target, lookup: Lookup, layout: Layout) -> None:
        self.version = layout.version
        self.target = target
        self.lookup = lookup
        self.layout = layout
        self.frame_pointer = target.arch.fp
        places = self.places = Places(target, lookup, layout)
        self.thread_list = Threads(target, layout)
        self.unwound = UnwoundFrames(target, layout, self.thread_list)
        self._chain = FrameChain(
            target.memory, layout.offsets, places.machine, self._is_managed_return, self._is_native_return
        )
        self._frame_kinds = FrameKinds(target, layout, self.thread_list, self._chain)

    @cached_property
    def contents(self) -> Contents:
        from mixbt.runtimes.clr.stack.contents import Contents

        return Contents(self.places, self.unwound)

    def status(self) -> Iterable[str]:
        yield f"CoreCLR in {self.layout.module.path}"
        yield f"layouts from {self.layout.origin}"
        for path in self._unproven_assemblies():
            yield f"unproven: {path} fits the runtime's records, but the target holds no ID of the build"

    def cursor(self, tid: int) -> Cursor:
        return ClrCursor(self, tid)

    def threads(self) -> Iterator[ManagedThread]:
        self.report_other_copies()
        for thread, tid in self.thread_list.with_target_ids():
            yield ManagedThread(tid, self._thread_name(thread), thread)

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

    def current_exception(self, thread: ManagedThread) -> Value:
        address = self.thread_list.exception(thread.address)
        return self._exception(address) if address else None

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

    def pool(self) -> Pool | None:
        from mixbt.languages.dotnet.thread_pool import pool

        workers = [thread for thread in self.threads() if thread.name == _POOL_THREAD]
        return pool(self.statics_of, workers) if workers else None

    @cached_property
    def waits(self) -> Waits:
        from mixbt.runtimes.clr.waits import Waits

        return Waits(self)

    @cached_property
    def _tasks(self) -> Tasks:
        from mixbt.runtimes.clr.tasks import Tasks

        return Tasks(self)

    def value_at(self, address: int) -> Value:
        return self.contents.values.object_at(address)

    def statics_of(self, type_name: str) -> Object:
        return self._statics.statics_of(type_name)

    def type_names(self) -> Iterable[str]:
        return self._statics.types_by_name()

    @cached_property
    def _statics(self) -> Statics:
        from mixbt.runtimes.clr.heap.statics import Statics

        return Statics(self.target, self.layout, self.places.types, self.contents.values)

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

    def explicit_frames(self, thread: int) -> Iterator[ExplicitFrame]:
        return self._chain.of(thread, self.thread_list.stack(thread), self._frame_kinds.by_first_word)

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

    def report_other_copies(self) -> None:
        for module in self._other_copies():
            self.target.report(
                f"a second .NET runtime is loaded, {module.path}, and its frames are not shown; "
                f"only {self.layout.module.path} is read"
            )

    def foreign_step(self, frame: MachineFrame) -> Step | None:
        """The step for code that is not this runtime's, but may be that of another copy."""
        mapping = self.target.mapping_at(frame.pc)
        if not (mapping and _may_be_managed(mapping.path) and self._other_copies()):
            return None
        self.report_other_copies()
        frames = (ManagedFrame(Site(NAME, "unknown", UNKNOWN_METHOD), frame.pc, frame.sp),)
        return Stuck(frames, Note("this code belongs to a second .NET runtime, which is not read"))

    @on_error(False)
    def starts_method(self, address: int) -> bool:
        found = None if self.target.module_at(address) else self.places.code_map.find(address)
        return isinstance(found, Body) and found.function.start == address

    @on_error(False)
    def may_be_helper(self, frame: MachineFrame) -> bool:
        """Whether the code is in no method, and has no unwind data."""
        if self.target.module_at(frame.pc):
            return self.places.lacks_unwind_data(frame.pc)
        return not isinstance(self.places.code_map.find(frame.pc), Body)

    def place_of(self, frame: MachineFrame) -> Place | None:
        try:
            place = self.places.at(frame.pc, frame.interrupted)
        except TargetError:
            # A small dump holds only those parts of the map of code that lead to methods.
            if self.owns(frame) or not (self._is_unlisted_stub(frame) and self._is_leaf_helper(frame)):
                raise
            place = None
        if place is None and self._is_unlisted_stub(frame):
            return Place(HELPER_SITE, self.places.machine.leaf_rule)
        return place

    @on_error(False)
    def owns(self, frame: MachineFrame) -> bool:
        return self.places.code_map.section(frame.lookup_pc)[0] != 0

    def stuck(self, frame: MachineFrame, error: TargetError) -> Step:
        """The step for code that the runtime's records could not explain."""
        if not self.owns(frame) and not isinstance(error, MismatchError):
            raise error
        mapping = self.target.mapping_at(frame.pc)
        module = mapping.path if mapping and not mapping.path.startswith(DOUBLE_MAPPED) else None
        site = Site(NAME, "unknown", UNKNOWN_METHOD, module=module or None)
        return Stuck((ManagedFrame(site, frame.pc, frame.sp),), Note.of(error))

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

    def _is_managed_return(self, address: int) -> bool:
        """CutOffError if the part of the core that would tell is lost."""
        try:
            return self.places.code_map.section(address - 1)[0] != 0
        except CutOffError:
            raise
        except TargetError as error:
            dropped(error)
            return False

    def _is_native_return(self, address: int) -> bool:
        return self.target.module_at(address) is not None

    def _other_copies(self) -> list[Module]:
        return [module for module in loaded_runtimes(self.target) if module.start != self.layout.module.start]

    def _is_unlisted_stub(self, frame: MachineFrame) -> bool:
        """The write barriers, their copies and a few thunks are in no table. They are all leaves."""
        if self.target.module_at(frame.lookup_pc):
            return self.places.lacks_unwind_data(frame.lookup_pc) and self._is_leaf_helper(frame)
        mapping = self.target.mapping_at(frame.pc)
        if mapping and mapping.path:
            if self._other_copies() and not self._is_leaf_helper(frame):
                return False
            # The dumps of .NET 8 give the page of the write barriers no permissions at all.
            return mapping.path.startswith(DOUBLE_MAPPED) and (mapping.may_be("x") or not mapping.permissions)
        # Permissions are no guide here: a small dump merges the page with its neighbours, or omits it.
        return abs(frame.pc - self.layout.module.start) < _NEAR_LIBRARY and self._is_leaf_helper(frame)

    @on_error(False)
    def _is_leaf_helper(self, frame: MachineFrame) -> bool:
        caller = unwind(self.places.machine.leaf_rule, frame, self.target.memory, self.target.arch)
        return caller is not None and self.places.is_return_address(caller.pc)

    @on_error(None)
    def _thread_name(self, thread: int) -> str | None:
        """A thread's managed name. The kernel keeps only 15 bytes of it, and a core none."""
        address = self.thread_list.managed_object(thread)
        name = self.contents.values.field(address, "_name") if address else None
        return name.prefix(min(name.length, _MAX_THREAD_NAME)) if isinstance(name, String) else None

    def _exception(self, address: int) -> Value:
        values = self.contents.values
        exception = values.object_at(address)
        if not isinstance(exception, Object):
            return exception if exception == BEING_MOVED else None

        def members() -> list[Member]:
            inner = exception.member("_innerException", inherited=True)._replace(name="InnerException")
            message = exception.member("_message", inherited=True)._replace(name="Message")
            return [message] if inner.read() == NULL else [message, inner]

        return exception._replace(view=lambda: Summary(exception._replace(members=members)))


def _may_be_managed(path: str) -> bool:
    return path.startswith(DOUBLE_MAPPED) or path.endswith(".dll")
