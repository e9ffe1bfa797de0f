"""A process or a core, from which all else is reached."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from mixbt.api.between_collections import is_collecting
from mixbt.api.code import code_at
from mixbt.api.stops import ReadsTarget, SessionGetter, Stop
from mixbt.api.threads import Thread
from mixbt.api.values import wrap
from mixbt.model.arch import Arch
from mixbt.model.capabilities import SearchedHeap, Stalls, Statics, Tasks, UnlistedThreads, VerifierMaps
from mixbt.model.errors import TargetError
from mixbt.model.frames import ManagedFrame
from mixbt.model.locks import Stall
from mixbt.model.log import dropping
from mixbt.model.runtime import Code
from mixbt.model.stack_maps import StackMap
from mixbt.runtimes import KNOWN
from mixbt.walk.known_thread import KnownThread
from mixbt.walk.session import Session
from mixbt.walk.walker import known_threads

if TYPE_CHECKING:
    from mixbt.analysis.survey import Finding, Survey
    from mixbt.api.expressions import Scope
    from mixbt.api.tasks import Task
    from mixbt.model.tasks import Pool, SearchProgress
    from mixbt.model.verifier_maps import VerifierMap

_Process = TypeVar("_Process", bound="Process")
_Result = TypeVar("_Result")


class RuntimeInfo(NamedTuple):
    """A managed runtime that has been found in the target."""

    name: str
    """The tag of its frames, such as "clr"."""
    title: str
    version: str | None


class ModuleInfo(NamedTuple):
    """A program or library that the target has loaded."""

    name: str
    path: str
    build_id: str | None
    base: int
    """What the loader has added to the addresses in its file."""


class Process(ReadsTarget):
    """A process or a core. It outlasts its stops, while its threads, frames and values do not."""

    def __init__(self, get_session: SessionGetter) -> None:
        self._get_session = get_session
        self.progress: SearchProgress | None = None
        """Shows how a search of the heap goes on."""

    def __enter__(self: _Process) -> _Process:
        return self

    def __exit__(self, *_error: object) -> None:
        """A debugger's process stays as it is."""

    @property
    def arch(self) -> Arch:
        return self._session.target.arch

    def threads(self) -> list[Thread]:
        """Every thread: first the one that crashed, and last those that only a runtime knows."""
        return self._threads(None)

    def thread(self, tid: int) -> Thread:
        """The thread with this kernel id. TargetError if there is none."""
        return self._threads(tid)[0]

    def read_threads(self, read: Callable[[Thread], _Result], *, only: int | None = None) -> list[_Result]:
        """The results of `read` for each thread, or just for the one with the id `only`."""
        results = [read(thread) for thread in self._threads(only)]
        self.check_alive()
        return results

    def read_instant(self, read: Callable[[Process], _Result]) -> _Result:
        """The result of `read` for the whole process."""
        return read(self)

    def read_with_tasks(self, read: Callable[[Process], _Result]) -> _Result:
        """The same for a `read` that asks for tasks or findings, which may search the heap."""
        return read(self)

    def findings(self) -> list[Finding]:
        """Why the program crashed or hangs, worst first."""
        return self.survey().findings

    def survey(self) -> Survey:
        """The findings, with what was looked for and what could not be looked at."""
        from mixbt.analysis.survey import Survey

        survey = Survey(self)
        survey.run()
        return survey

    def stopping_signal(self) -> str | None:
        """The name of the signal, such as SIGSTOP, that keeps a process from `attach` stopped."""
        return None

    def is_collecting(self) -> bool:
        """Whether a collector is moving objects, so that they and their locks cannot be read."""
        return is_collecting(self._get_session())

    def stalls(self) -> Iterator[Stall]:
        """The runtimes' requests that are waiting for threads to stop."""
        for runtime in self._get_session().runtimes:
            if isinstance(runtime, Stalls) and (stall := runtime.stall()):
                yield stall

    def tasks(self, *, virtual_threads: bool = True) -> list[Task]:
        """What waits without a thread. For .NET this searches the heap."""
        from mixbt.api.tasks import find_tasks

        return list(
            find_tasks(Stop(self._get_session), self.threads() if virtual_threads else (), self.progress)
        )

    def abort_message(self) -> str | None:
        """What glibc printed before it aborted, as for a failed `assert` or a damaged heap."""
        from mixbt.languages.c.aborts import abort_message

        return abort_message(self._session.target)

    def unlisted_threads(self) -> list[str]:
        """The kinds of thread that the target may have, and that `threads` and `tasks` leave out."""
        runtimes = (each for each in self._session.runtimes if isinstance(each, UnlistedThreads))
        return [kind for runtime in runtimes if (kind := runtime.unlisted_threads())]

    def search_ahead(self) -> None:
        """Does most of the search for `tasks` while a live process runs, which shortens its next stop."""
        for runtime in self._session.runtimes:
            with dropping(TargetError):
                if isinstance(runtime, SearchedHeap):
                    runtime.search_ahead(self.progress)

    def has_await_chains(self) -> bool:
        return any(isinstance(runtime, Tasks) for runtime in self._session.runtimes)

    def pools(self) -> list[Pool]:
        runtimes = self._get_session().runtimes
        return [pool for runtime in runtimes if isinstance(runtime, Tasks) for pool in runtime.pools()]

    def runtime_threads(self, runtime: str) -> Iterator[Thread]:
        """The threads that one runtime lists, for their `runtime_stack`."""
        stop = Stop(self._get_session)
        self.check_alive()
        found = stop.session.runtime(runtime)

        def listed() -> Iterator[Thread]:
            stop.check("list of threads")
            for thread in found.threads():
                yield Thread(KnownThread(None, [(found, thread)]), stop)
                stop.check("list of threads")

        return listed()

    def runtimes(self) -> list[RuntimeInfo]:
        titles = {signs.name: signs.title for signs in KNOWN}
        return [RuntimeInfo(each.name, titles[each.name], each.version) for each in self._session.runtimes]

    def modules(self) -> list[ModuleInfo]:
        """The native modules, the program first."""
        return [
            ModuleInfo(each.name, each.path, each.build_id.hex() if each.build_id else None, each.bias)
            for each in self._session.target.modules
        ]

    def runtime_status(self, runtime: str) -> Iterator[str]:
        """Lines on a runtime's variant, and on where its layouts came from."""
        yield from self._get_session().runtime(runtime).status()

    def refused_runtimes(self) -> list[str]:
        """The names of the runtimes that are there but cannot be read. `problems` says why."""
        session = self._session
        _ = session.runtimes
        return list(session.refusals)

    def problems(self) -> list[str]:
        """What has been found missing so far, such as files, with the remedy: one line each."""
        return self._session.problems()

    def read(self, address: int, size: int) -> bytes:
        """The target's memory. TargetError if any of it cannot be read."""
        return self._get_session().target.memory.read(address, size) if size else b""

    def value_at(self, address: int) -> Any:
        """The managed object at an address, as a report prints it. TargetError if none is there."""
        from mixbt.api.expressions import object_at

        stop = Stop(self._get_session)
        return wrap(object_at(stop.session.runtimes, address), stop)

    def evaluate(self, expression: str) -> Any:
        """The value of a path that begins with a static or an address. TargetError says why there is none."""
        return wrap(self.scope().evaluate(expression), Stop(self._get_session))

    def scope(self, frame: ManagedFrame | None = None) -> Scope:
        """What evaluates expressions in the model's terms, for this stop."""
        from mixbt.api.expressions import Scope

        return Scope(self._get_session().runtimes, frame)

    def static(self, type_name: str, field: str) -> Any:
        """A static field, by its class's full name. TargetError says why there is none."""
        from mixbt.languages.statics import static_field

        stop = Stop(self._get_session)
        reasons = []
        for runtime in stop.session.runtimes:
            if not isinstance(runtime, Statics):
                reasons.append(f"mixbt does not read the statics of {runtime.name}")
                continue
            try:
                return wrap(static_field(runtime.statics_of(type_name), field), stop)
            except TargetError as error:
                reasons.append(str(error))
        raise TargetError(", and ".join(reasons) or "no managed runtime is loaded")

    def verifier_map(self, frame: ManagedFrame) -> VerifierMap | None:
        """The verifier's types for the slots of a frame's method. None if its runtime keeps none."""
        runtimes = (each for each in self._get_session().runtimes if isinstance(each, VerifierMaps))
        return next(filter(None, (runtime.verifier_map(frame) for runtime in runtimes)), None)

    def code_at(self, address: int) -> Code:
        """The functions and the unwind rule at an address. TargetError if it is no known code."""
        return code_at(self._get_session(), address)

    def stack_map_at(self, address: int) -> StackMap | None:
        return self._get_session().lookup.stack_map(address)

    def check_alive(self) -> None:
        """Raises TargetError if a live process has been killed, so that what was read may be cut short."""
        if ending := self._session.target.ending():
            raise TargetError(ending)

    @property
    def _session(self) -> Session:
        """The session, for what needs no stopped target."""
        return self._get_session()

    def _threads(self, only: int | None) -> list[Thread]:
        stop = Stop(self._get_session)
        threads = [Thread(known, stop) for known in known_threads(stop.session, only)]
        self.check_alive()
        if not threads:
            raise TargetError("the target has no threads" if only is None else f"there is no thread {only!r}")
        return threads
