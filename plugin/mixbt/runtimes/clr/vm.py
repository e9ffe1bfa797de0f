"""The readers of one CoreCLR, and what they say together of code and threads."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from mixbt.lookup.evaluate import unwind
from mixbt.lookup.index import Lookup
from mixbt.model.errors import CutOffError, TargetError
from mixbt.model.frames import STUB, MachineFrame, ManagedFrame, Site
from mixbt.model.gaps import Note
from mixbt.model.log import dropped
from mixbt.model.runtime import Step, Stuck
from mixbt.model.threads import ManagedThread
from mixbt.model.values import String, Value
from mixbt.process.modules import Module
from mixbt.process.target import Target
from mixbt.runtimes.clr.code.code_map import Body
from mixbt.runtimes.clr.code.places import DOUBLE_MAPPED, NAME, UNKNOWN_METHOD, Place, Places
from mixbt.runtimes.clr.layout.discovery import Layout, loaded_runtimes
from mixbt.runtimes.clr.layout.offsets import MismatchError
from mixbt.runtimes.clr.stack.frame_chain import ExplicitFrame, FrameChain
from mixbt.runtimes.clr.stack.frame_kinds import FrameKinds
from mixbt.runtimes.clr.stack.threads import Threads
from mixbt.runtimes.clr.stack.unwound import UnwoundFrames
from mixbt.runtimes.common.fallbacks import on_error

if TYPE_CHECKING:
    from mixbt.runtimes.clr.stack.contents import Contents

_NEAR_LIBRARY = 1 << 32
"""The runtime reserves the memory for its generated code beside its library, about 2 GiB of it."""
_MAX_THREAD_NAME = 256
HELPER_SITE = Site(NAME, STUB, "runtime helper")


class Vm:
    """What walks, waits and failures all draw on. It lives as long as the process."""

    def __init__(self, target: Target, lookup: Lookup, layout: Layout) -> None:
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

    def threads(self) -> Iterator[ManagedThread]:
        self.report_other_copies()
        for thread, tid in self.thread_list.with_target_ids():
            yield ManagedThread(tid, self._thread_name(thread), thread)

    def value_at(self, address: int) -> Value:
        return self.contents.values.object_at(address)

    def explicit_frames(self, thread: int) -> Iterator[ExplicitFrame]:
        return self._chain.of(thread, self.thread_list.stack(thread), self._frame_kinds.by_first_word)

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
        except TargetError as error:
            # A small dump holds only those parts of the map of code that lead to methods.
            if self.owns(frame) or not (self._is_unlisted_stub(frame) and self._is_leaf_helper(frame)):
                raise
            dropped(error)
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


def _may_be_managed(path: str) -> bool:
    return path.startswith(DOUBLE_MAPPED) or path.endswith(".dll")
