"""Splits a thread state's frames into runs: one for each call of the interpreter's C function.

Each such call keeps a record in its own C frame, and the address of that record places the run. Up to 3.12
it is a `CFrame`. From 3.13 on it is an entry frame, which is linked in among the Python frames.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from mixbt.model.errors import TargetError
from mixbt.model.frames import Site
from mixbt.model.gaps import Note
from mixbt.runtimes.common.caches import per_stop
from mixbt.runtimes.common.lists import follow
from mixbt.runtimes.python.code.code_objects import CodeObject, CodeObjects
from mixbt.runtimes.python.code.lines import CODE_UNIT
from mixbt.runtimes.python.heap.objects import Objects
from mixbt.runtimes.python.layout.releases import REFERENCE_TAGS
from mixbt.runtimes.python.stack.frames import PythonFrame
from mixbt.runtimes.python.stack.greenlets import Greenlets

_OWNED_BY_GENERATOR, _FIRST_ENTRY_OWNER, _LAST_OWNER = 1, 3, 4
_EXECUTING_DEPTH = 0xFFFFFFFF
_FIRST_NEGATIVE = 0x80
"""The state of a generator is negative before it starts, and while it is suspended."""


class Run(NamedTuple):
    """The frames that one call of the interpreter's C function runs."""

    mark: int | None
    """An address in the C frame of that call. None if the chain breaks off before it is found."""
    records: list[int]
    """CPython's frames, innermost first."""
    problem: Note | None = None


class Runs:
    def __init__(self, objects: Objects, codes: CodeObjects, greenlets: Greenlets) -> None:
        self._vm, self._target = objects.vm, objects.vm.target
        self._objects, self._codes, self.greenlets = objects, codes, greenlets
        position = {"lasti": "i"} if self._vm.minor == 10 else {"instruction": "Q"}
        self._code_and_position = self._vm.record("frame", code="Q", **position)

    @per_stop
    def of(self, state: int) -> list[Run]:
        """A thread state's runs, innermost first."""
        read = {10: self._paired, 11: self._by_cframes, 12: self._by_cframes}.get(
            self._vm.minor, self._by_entries
        )
        runs: list[Run] = []
        try:
            runs.extend(read(state))
        except TargetError as error:
            runs.append(Run(None, [], Note.of(error)))
        return runs

    def frames(self, run: Run) -> Iterator[PythonFrame]:
        """The frames that a traceback would show. TargetError follows them if any are missing."""
        for record in run.records:
            if frame := self._frame(record):
                yield frame
        if run.problem:
            raise TargetError(*run.problem)

    def suspended(self, generator: int) -> PythonFrame | None:
        """The frame of a generator or coroutine. None if that is running or has finished."""
        vm = self._vm
        if vm.minor == 10:
            record = vm.field(generator, "generator", "frame")
            is_suspended = record != 0 and vm.u32(record, "frame", "depth") != _EXECUTING_DEPTH
        else:
            record = generator + vm.offset("generator", "frame")
            is_suspended = vm.memory.u8(generator + vm.offset("generator", "state")) >= _FIRST_NEGATIVE
        frame = self._frame(record) if is_suspended else None
        if frame:
            frame.site = frame.site._replace(kind="async")
        return frame

    def _frame(self, record: int) -> PythonFrame | None:
        """The frame that a record stands for.

        None for a frame that is still being set up, and for one that only serves the interpreter.
        """
        reference, position = self._code_and_position(record)
        place = self._place(reference, position)
        if place is None:
            raise TargetError(f"the frame at {record:#x} is at no instruction of its function")
        code, site, has_begun = place
        if not has_begun and self._owner(record) != _OWNED_BY_GENERATOR:
            return None
        return PythonFrame(self._objects, record, code, site)

    @per_stop
    def _place(self, reference: int, position: int) -> tuple[CodeObject, Site, bool] | None:
        """The code, the site, and whether the function is past its preparations. Many frames share these."""
        code = self._codes.at(reference & ~REFERENCE_TAGS)
        is_index = self._vm.minor == 10
        offset = position * CODE_UNIT if is_index else position - code.start
        if not -CODE_UNIT <= offset <= code.size:
            return None
        return code, code.site(offset), is_index or offset >= code.first_traceable

    def _owner(self, record: int) -> int:
        owner = self._vm.memory.u8(record + self._vm.offset("frame", "owner"))
        if owner > _LAST_OWNER:
            raise TargetError(f"there is no frame at {record:#x}")
        return owner

    def _chain(self, first: int, end: int = 0) -> Iterator[int]:
        read, previous = self._vm.memory.u64, self._vm.offset("frame", "previous")
        return follow(first, lambda each: read(each + previous), "the chain of frames", end=end)

    def _cframes(self, state: int) -> list[int]:
        """A thread state's C frames, innermost first.

        The last stands for no call. It is the one in the thread state, or that with which a greenlet starts.
        """
        vm = self._vm
        first, root = vm.field(state, "thread", "cframe"), state + vm.offset("thread", "root")
        what = "the chain of C frames"
        found = list(follow(first, lambda each: vm.field(each, "cframe", "previous"), what, end=root))
        return found if found and self._starts_greenlet(found[-1]) else [*found, root]

    def _starts_greenlet(self, cframe: int) -> bool:
        if self._vm.minor == 10:
            return self.greenlets.has_in_frame(cframe)
        return not self._vm.field(cframe, "cframe", "frame")

    def _by_entries(self, state: int) -> Iterator[Run]:
        records: list[int] = []
        for record in self._chain(self._vm.field(state, "thread", "frame")):
            if self._owner(record) >= _FIRST_ENTRY_OWNER:
                yield Run(record, records)
                records = []
            else:
                records.append(record)
        if records:
            raise TargetError("the chain of frames ends before it leads back into C")

    def _by_cframes(self, state: int) -> Iterator[Run]:
        vm = self._vm
        cframes = self._cframes(state)
        for cframe, outer in zip(cframes, cframes[1:]):
            try:
                first, end = (vm.field(each, "cframe", "frame") for each in (cframe, outer))
                yield Run(cframe, self._up_to_entry(list(self._chain(first, end))))
            except TargetError as error:
                # For a few instructions, a new C frame is linked in but holds whatever was on the stack.
                yield Run(cframe, [], Note.of(error))

    def _up_to_entry(self, records: list[int]) -> list[int]:
        """The frames of one run, which must end with the one by which C entered it."""
        vm = self._vm
        if vm.minor == 11:
            if records and vm.memory.u8(records[-1] + vm.offset("frame", "is_entry")) == 1:
                return records
        elif records and self._owner(records[-1]) == _FIRST_ENTRY_OWNER:
            return records[:-1]
        raise TargetError("the chain of frames does not lead back into C")

    def _paired(self, state: int) -> Iterator[Run]:
        """The runs of a thread state in CPython 3.10.

        In 3.10 each call runs one frame, and links in both that and its C frame.
        """
        vm = self._vm
        marks = self._cframes(state)[:-1]
        records = list(self._chain(vm.field(state, "thread", "frame")))
        groups: list[list[int]] = []
        for record in reversed(records):
            if groups and len(records) > len(marks) and self._is_thrown_through(record):
                groups[-1].insert(0, record)
            else:
                groups.append([record])
        # A call that is starting or ending may have one of the two linked in, and not the other.
        if abs(len(groups) - len(marks)) > 1:
            yield Run(None, records)
        else:
            yield from reversed([Run(mark, group) for mark, group in zip(reversed(marks), groups)])

    def _is_thrown_through(self, record: int) -> bool:
        """Whether it is a suspended generator that `throw` has linked in, on its way to an inner one."""
        vm = self._vm
        is_generator = self._codes.at(vm.field(record, "frame", "code")).is_generator
        return is_generator and vm.u32(record, "frame", "depth") != _EXECUTING_DEPTH
