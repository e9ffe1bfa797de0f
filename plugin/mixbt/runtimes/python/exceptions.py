"""The exception that a thread is raising or handling, with its causes and its traceback."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice

from mixbt.languages.causes import MAX_TRACE, Related, chain
from mixbt.languages.python.library import message_of
from mixbt.model.arch import WORD
from mixbt.model.causes import CAUSE, CONTEXT, Cause
from mixbt.model.frames import ManagedFrame
from mixbt.model.values import Member, Object, Value
from mixbt.runtimes.common.lists import follow
from mixbt.runtimes.python.code.code_objects import CodeObjects
from mixbt.runtimes.python.heap.objects import Objects
from mixbt.runtimes.python.layout.releases import REFERENCE_TAGS


class Exceptions:
    def __init__(self, objects: Objects, codes: CodeObjects) -> None:
        self._vm, self._objects, self._codes = objects.vm, objects, codes

    def raised(self, state: int) -> Value:
        """The exception that is on its way up, and that no `except` has caught yet."""
        vm, objects = self._vm, self._objects
        value = vm.field(state, "thread", "raised")
        if vm.minor >= 12:
            return self._instance(value)
        # Before 3.12 its class comes first, and the instance is made only when something asks for it.
        kind = vm.memory.u64(state + vm.offset("thread", "raised") - WORD)
        if not kind:
            return None
        if value and kind in objects.kind(vm.type_of(value)).lineage:
            return self._instance(value)
        members = [Member("args", lambda: objects.value_at(value))] if value else []
        return Object(objects.kind(kind).type, None, lambda: members)

    def handled(self, state: int) -> Value:
        """What `sys.exception()` would give. Each running generator adds an item to this list."""
        vm = self._vm
        first = vm.field(state, "thread", "handled")
        items = follow(first, lambda each: vm.field(each, "handled", "previous"), "the list of exceptions")
        return next(
            filter(None, (self._instance(vm.field(item, "handled", "value")) for item in items)), None
        )

    def causes(self, exception: Object) -> list[Cause]:
        return chain(exception, message_of, self._related, self._traceback)

    def _instance(self, address: int) -> Object | None:
        value = self._objects.value_at(address) if address else None
        return value if isinstance(value, Object) and value.type.is_a("BaseException") else None

    def _related(self, exception: Object) -> Related:
        vm, address = self._vm, exception.address
        if address is None:
            return []
        if cause := self._instance(vm.field(address, "exception", "cause")):
            return [(CAUSE, cause)]
        if vm.memory.u8(address + vm.offset("exception", "suppress_context")):
            return []
        return [(CONTEXT, self._instance(vm.field(address, "exception", "context")))]

    def _traceback(self, exception: Object) -> Sequence[ManagedFrame]:
        vm = self._vm
        first = exception.address and vm.field(exception.address, "exception", "traceback")
        if not first or not vm.is_exactly(first, "PyTraceBack_Type"):
            return []
        entries = list(follow(first, lambda each: vm.field(each, "traceback", "next"), "a traceback"))
        return [self._frame(entry) for entry in islice(reversed(entries), MAX_TRACE)]

    def _frame(self, entry: int) -> ManagedFrame:
        vm = self._vm
        record = vm.field(entry, "traceback", "frame")
        if vm.minor > 10:
            record = vm.field(record, "frame_object", "frame")
        code = self._codes.at(vm.field(record, "frame", "code") & ~REFERENCE_TAGS)
        return ManagedFrame(code.site(vm.memory.i32(entry + vm.offset("traceback", "lasti"))), None, None)
