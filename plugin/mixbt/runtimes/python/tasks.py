"""The tasks of `asyncio` that are suspended, each with the coroutines that it awaits in turn."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, islice

from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.model.frames import ManagedFrame
from mixbt.model.tasks import AwaitChain
from mixbt.runtimes.common.lists import cycle_guard, follow
from mixbt.runtimes.python.heap import dicts
from mixbt.runtimes.python.heap.modules import Modules
from mixbt.runtimes.python.heap.objects import Objects
from mixbt.runtimes.python.stack.runs import Runs

_MAX_TASKS = 20_000
_REGISTRIES = ("_all_tasks", "_scheduled_tasks")
"""The weak set in `asyncio.tasks`, up to 3.11 and from 3.12 on."""
_C_TASK = "_asyncio.Task"
_MAX_TASK_SIZE = 1024
_WITH_FRAMES = ("PyCoro_Type", "PyGen_Type", "PyAsyncGen_Type")
_WRAPPERS = ("coroutine_wrapper", "async_generator_asend", "async_generator_athrow", "anext_awaitable")
_WRAPPED = 2 * WORD
_OFFSETS_SECTION = ".AsyncioDebug"
_NODE, _INTERPRETER_HEAD, _THREAD_HEAD = 6, 8, 12
"""The places of three offsets among the words of that section."""


class Tasks:
    def __init__(self, objects: Objects, modules: Modules, runs: Runs) -> None:
        self._vm, self._objects, self._modules, self._runs = objects.vm, objects, modules, runs

    def chains(self) -> Iterator[AwaitChain]:
        if "asyncio.tasks" not in self._modules.by_name():
            return
        target, tasks = self._vm.target, chain(self._registered(), self._linked())
        for task in islice(tasks, _MAX_TASKS):
            try:
                coroutine, awaited = self._parts(task)
                if frames := list(self._frames(coroutine)):
                    yield AwaitChain(self._objects.type_name(awaited) if awaited else None, frames[::-1])
            except TargetError:
                target.report("some tasks of asyncio cannot be read, and are left out")
        if next(tasks, None):
            target.report(f"only the first {_MAX_TASKS:,} tasks of asyncio are listed")

    def _registered(self) -> Iterator[int]:
        vm, objects = self._vm, self._objects
        names = dict(objects.namespace(vm.field(self._modules.by_name()["asyncio.tasks"], "module", "dict")))
        for registry in filter(None, map(names.get, _REGISTRIES)):
            references = objects.attributes(registry).get("data")
            for reference in dicts.set_keys(vm, references) if references else ():
                yield vm.field(reference, "weakref", "referent")

    def _linked(self) -> Iterator[int]:
        """From 3.14 on, each thread has a circular list of its tasks, and the interpreter has the rest."""
        vm = self._vm
        if vm.minor < 14 or "_asyncio" not in self._modules.by_name():
            return
        offsets = self._published_offsets()
        main = vm.main_interpreter()
        heads = [state + offsets[_THREAD_HEAD] for state in vm.thread_states(main)]
        for head in (*heads, main + offsets[_INTERPRETER_HEAD]):
            nodes = follow(vm.memory.u64(head), vm.memory.u64, "a list of tasks", end=head)
            yield from (node - offsets[_NODE] for node in nodes)

    def _published_offsets(self) -> tuple[int, ...]:
        vm = self._vm
        libraries = [module for module in vm.target.modules if module.name.startswith("_asyncio.")]
        for module in (*libraries, vm.build.module):
            if section := module.elf and module.elf.section(_OFFSETS_SECTION):
                return vm.memory.words(module.bias + section.address, _THREAD_HEAD + 1)
        raise TargetError("the file of Python's module _asyncio is missing")

    def _parts(self, task: int) -> tuple[int, int]:
        """A task's coroutine and the future that it waits for. Each is 0 if there is none."""
        vm, objects = self._vm, self._objects
        base = objects.kind(vm.type_of(task)).lineage
        c_type = next((each for each in base if objects.kind(each).type.name == _C_TASK), None)
        if c_type is None:
            names = objects.attributes(task)
            future = names.get("_fut_waiter", 0)
            return names.get("_coro", 0), 0 if future == vm.symbol("_Py_NoneStruct") else future
        # The fields before these two vary even between the bug-fix releases. No coroutine comes after them.
        words = vm.memory.words(task, min(vm.field(c_type, "type", "basicsize"), _MAX_TASK_SIZE) // WORD)
        pairs = zip(words[:0:-1], words[-2::-1])
        return next(((word, before) for word, before in pairs if self._has_frame(word)), (0, 0))

    def _has_frame(self, word: int) -> bool:
        vm = self._vm
        is_object = word and not word % WORD and vm.memory.readable(word, 2 * WORD)
        return bool(is_object) and vm.type_of(word) in map(vm.symbol, _WITH_FRAMES)

    def _frames(self, awaited: int) -> Iterator[ManagedFrame]:
        """The frames of a coroutine and of those that it awaits, outermost first."""
        visit = cycle_guard("a chain of coroutines")
        while awaited:
            visit(awaited)
            if self._has_frame(awaited):
                frame = self._runs.suspended(awaited)
                if frame is None:
                    return
                yield frame
                awaited = frame.awaited()
            elif self._objects.type_name(awaited) in _WRAPPERS:
                awaited = self._vm.memory.u64(awaited + _WRAPPED)
            else:
                return
