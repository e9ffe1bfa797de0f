"""Matches CPython's thread states with the target's threads. A thread has one for each interpreter."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from mixbt.model.errors import TargetError
from mixbt.model.log import dropping
from mixbt.model.threads import ManagedThread, Thread
from mixbt.model.values import String
from mixbt.process.thread_ids import ThreadTable, pthread_span
from mixbt.runtimes.common.caches import per_stop
from mixbt.runtimes.python.stack.frames import PythonFrame
from mixbt.runtimes.python.stack.runs import Run, Runs
from mixbt.runtimes.python.vm import Vm

_MAX_NAME = 200


class _Index(NamedTuple):
    states: list[int]
    """Oldest first, so that the main interpreter's come before the others."""
    handles: ThreadTable[int]
    by_handle: dict[int, list[int]]
    by_tid: dict[int, list[int]]
    cframes: dict[int, int]
    """The innermost C frame of each state that is running Python, up to 3.12."""
    borrowed: list[int]
    """Those of them that are in a subinterpreter. Any thread may run one, whatever id it has."""


class Threads:
    def __init__(self, vm: Vm, runs: Runs) -> None:
        self._vm, self._target, self._runs = vm, vm.target, runs

    @per_stop
    def listed(self) -> list[ManagedThread]:
        """One for each thread that has a state, and for each state with frames that has no thread."""
        vm = self._vm
        found, taken = [], set()
        for tid in self._target.thread_ids():
            if states := self._states_by_id(tid):
                found.append(ManagedThread(tid, self._name(states[0]), states[0]))
                taken.update(states)
        for state in self._index().states:
            if state not in taken and self._runs.of(state):
                recorded = vm.field(state, "thread", "tid") if vm.has("thread", "tid") else None
                is_free = recorded not in self._target.thread_ids()
                found.append(ManagedThread(recorded if is_free else None, self._name(state), state))
        return found

    def states(self, thread: ManagedThread) -> list[int]:
        return (self._states_by_id(thread.tid) if thread.tid else []) or [thread.address]

    def with_state(self, state: int) -> ManagedThread | None:
        return self._by_state().get(state)

    @per_stop
    def _by_state(self) -> dict[int, ManagedThread]:
        return {state: thread for thread in reversed(self.listed()) for state in self.states(thread)}

    def with_identifier(self, identifier: int) -> ManagedThread | None:
        """The thread for which `threading.get_ident` gives this number, which is its `pthread_t`."""
        index = self._index()
        states = [state for state in index.by_handle.get(identifier, ()) if state not in index.borrowed]
        thread = self.with_state(states[0]) if states else None
        return thread if thread and thread.tid else None

    def runs(self, states: list[int]) -> list[Run]:
        """The runs of all of one thread's states, innermost first."""
        chains = [chain for state in states if (chain := self._runs.of(state))]
        if len(chains) == 1:
            return chains[0]
        return sorted((run for chain in chains for run in chain), key=lambda run: (not run.mark, run.mark))

    def frames(self, thread: ManagedThread) -> Iterator[PythonFrame]:
        """A thread's frames, innermost first. TargetError follows them if any are missing."""
        for run in self.runs(self.states(thread)):
            yield from self._runs.frames(run)

    def found_frames(self, thread: ManagedThread) -> Iterator[PythonFrame]:
        """The same, as far as they can be read."""
        with dropping(TargetError):
            yield from self.frames(thread)

    def runs_by_id(self, tid: int) -> list[Run]:
        return self.runs(self._states_by_id(tid))

    def _name(self, state: int) -> str | None:
        """The name of a thread that `threading` has started. Its outermost frame has the `Thread` object."""
        with dropping(TargetError):
            for run in self._runs.of(state)[-1:]:
                for frame in self._runs.frames(run._replace(records=run.records[-1:])):
                    site = frame.site
                    if site.function == "_bootstrap" and (site.file or "").endswith("threading.py"):
                        name = frame.attribute_of_self("_name")
                        return name.prefix(min(name.length, _MAX_NAME)) if isinstance(name, String) else None
        return None

    @per_stop
    def _states_by_id(self, tid: int) -> list[int]:
        index, thread = self._index(), self._target.thread(tid)
        if thread is None:
            return []
        if thread.thread_pointer:
            own = index.by_handle.get(index.handles.owning(thread.thread_pointer) or 0, [])
        elif index.by_tid:
            own = index.by_tid.get(self._target.own_id(tid), [])
        else:
            own = [state for state, cframe in index.cframes.items() if self._is_on_stack(thread, cframe)]
        borrowed = [state for state in index.borrowed if self._is_on_stack(thread, index.cframes[state])]
        return [*(state for state in own if state not in index.borrowed), *borrowed]

    def _is_on_stack(self, thread: Thread, address: int) -> bool:
        stack = self._target.mapping_at(thread.top.sp)
        return stack is not None and thread.top.sp <= address < stack.end

    @per_stop
    def _index(self) -> _Index:
        vm = self._vm
        owners: dict[int, int] = {}
        try:
            for interpreter in vm.interpreters():
                for state in vm.thread_states(interpreter):
                    if vm.field(state, "thread", "interp") != interpreter:
                        raise TargetError(f"there is no thread state at {state:#x}")
                    owners[state] = interpreter
        except TargetError as error:
            self._target.report(f"the python thread list ends early: {error}")
        states = list(owners)[::-1]
        by_handle: dict[int, list[int]] = {}
        by_tid: dict[int, list[int]] = {}
        cframes = {}
        for state in states:
            if handle := vm.field(state, "thread", "pthread"):
                by_handle.setdefault(handle, []).append(state)
            if vm.has("thread", "tid"):
                by_tid.setdefault(vm.field(state, "thread", "tid"), []).append(state)
            if vm.has("thread", "cframe"):
                cframe = vm.field(state, "thread", "cframe")
                if cframe != state + vm.offset("thread", "root"):
                    cframes[state] = cframe
        borrowed = [state for state in cframes if owners[state] != owners[states[0]]]
        handles = ThreadTable({handle: pthread_span(handle) for handle in by_handle})
        return _Index(states, handles, by_handle, by_tid, cframes, borrowed)
