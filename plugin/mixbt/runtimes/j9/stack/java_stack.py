"""One thread's Java stack, at one stop."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from mixbt.model.errors import TargetError
from mixbt.model.gaps import Note
from mixbt.runtimes.j9.services import Services
from mixbt.runtimes.j9.stack.entries import Entry, entries_of
from mixbt.runtimes.j9.stack.frames import JavaFrame
from mixbt.runtimes.j9.stack.top import find_top
from mixbt.runtimes.j9.stack.trial import Trial
from mixbt.runtimes.j9.stack.walk import Walk, stack_bounds


class JavaStack:
    def __init__(self, services: Services, thread: int, tid: int | None) -> None:
        self._services = services
        self._thread = thread
        self._tid = tid
        self.bounds = stack_bounds(services, thread, "J9VMThread")
        self.entries: list[Entry] = []
        self._doubt: Note | None = None
        self._error: Note | None = None
        self._groups: list[list[JavaFrame]] = [[]]
        try:
            self.entries.extend(entries_of(services.vm, thread))
        except TargetError as error:
            self._doubt = Note.of(error, "the thread's calls from C into Java cannot all be found")

    def frames(self) -> Iterator[JavaFrame]:
        yield from self._walk()
        if self._doubt:
            raise TargetError(*self._doubt)

    def group(self, index: int) -> tuple[list[JavaFrame], Note | None]:
        """The Java methods that run in one entry from C, and what is missing among them."""
        groups = self._groups
        try:
            while len(groups) <= index + 1 and (frame := next(self._shared_walk, None)):
                while frame.entry >= len(groups):
                    groups.append([])
                if not frame.site.internal:
                    groups[-1].append(frame)
        except TargetError as error:
            self._error = Note.of(error, "Java frames are missing")
        ends_here = index == min(len(groups), len(self.entries)) - 1
        note = self._doubt if index == 0 else None
        if ends_here and self._error:
            note = Note(f"{note}; {self._error.cause}", self._error.remedy) if note else self._error
        return groups[index] if index < len(groups) else [], note

    @cached_property
    def _shared_walk(self) -> Iterator[JavaFrame]:
        """A debugger goes over the same frames several times."""
        return self._walk()

    def _walk(self) -> Iterator[JavaFrame]:
        start, doubt = find_top(Trial(self._services, self._thread, self.entries), self._tid)
        self._doubt = self._doubt or doubt
        yield from Walk(self._services, self._thread, self.entries).frames(start)
