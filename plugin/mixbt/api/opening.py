"""Opens a core or a live process, with no debugger."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import IO, TYPE_CHECKING, Any, TypeVar, Union

from mixbt.api.between_collections import between_collections
from mixbt.api.processes import Process
from mixbt.api.stops import Stop
from mixbt.api.threads import Snapshot, Thread
from mixbt.formats.elf.file import MAGIC, open_regular
from mixbt.model.capabilities import SearchedHeap
from mixbt.model.errors import TargetError
from mixbt.process.symbol_store import SymbolStore
from mixbt.process.target import Target
from mixbt.walk.known_thread import KnownThread
from mixbt.walk.session import DEFAULT_DEBUG_DIRECTORIES, Session

if TYPE_CHECKING:
    from mixbt.api.short_stops import Part
    from mixbt.process.modules import Module
    from mixbt.process.sources.live.source import ProcessSource

_COPIES_FOR_THREADS, _COPIES_FOR_PROCESS = 3, 2
"""How many copies are tried before reading during a stop. A try for a whole process repeats all of it."""

_Part = TypeVar("_Part", bound="Part")
_Result = TypeVar("_Result")
Path = Union[str, "os.PathLike[str]"]
Progress = Callable[[IO[bytes]], AbstractContextManager[Callable[[int], object]]]
"""Gives the context in which a stream is unpacked. Its value is called with each count of bytes read."""


def open_core(
    core: Path | IO[bytes],
    *,
    exe: Path | None = None,
    sysroot: Path | None = None,
    debug_directories: Sequence[Path] | None = None,
    symbols: Sequence[Path] = (),
    debuginfod: bool = False,
    name: str | None = None,
    progress: Progress | None = None,
) -> CoreProcess:
    """Opens a core, plain or compressed, from a path or a binary stream, which it takes over.

    `name` is for messages, and the arguments before it are as the options of `mixbt core`.
    """
    from mixbt.process.sources.core.source import CoreSource

    roots, directories = _roots(sysroot), debug_directories_from(debug_directories)
    store = symbol_store(symbols, debuginfod)
    stream: IO[bytes]
    if isinstance(core, (str, os.PathLike)):
        name, stream = name or os.fspath(core), open_regular(os.fspath(core))
    else:
        name, stream = name or "the core", core
    with ExitStack() as on_failure:
        on_failure.callback(stream.close)
        file = _plain_file(stream, name, progress)
        source = CoreSource(name, None if exe is None else os.fspath(exe), roots, file=file)
        if file is stream:
            on_failure.pop_all()
    return CoreProcess(Session(Target(source, symbols=store), directories), source.close)


def attach(
    pid: int,
    *,
    sysroot: Path | None = None,
    debug_directories: Sequence[Path] | None = None,
    symbols: Sequence[Path] = (),
    debuginfod: bool = False,
) -> LiveProcess:
    """Opens a process on this machine. It is stopped only inside a `with` block."""
    if sys.platform != "linux":
        raise TargetError("a running process can be read only on Linux; cores and minidumps can be read here")
    from mixbt.process.sources.live.source import ProcessSource

    store = symbol_store(symbols, debuginfod)
    _ = store.files  # The search must not lengthen a stop.
    source = ProcessSource(pid, _roots(sysroot))
    return LiveProcess(
        source, Session(Target(source, symbols=store), debug_directories_from(debug_directories))
    )


class CoreProcess(Process):
    """A core. Leaving its `with` block closes it."""

    def __init__(self, session: Session, close_file: Callable[[], None]) -> None:
        def while_open() -> Session:
            if session.is_closed:
                raise TargetError("the core has been closed")
            return session

        super().__init__(while_open)
        self._own_session = session
        self._close_file = close_file

    def __exit__(self, *_error: object) -> None:
        self.close()

    def close(self) -> None:
        self._own_session.is_closed = True
        self._close_file()


class LiveProcess(Process):
    """A live process. Each `with` block is one stop, and what was learnt of its files serves the next."""

    def __init__(self, source: ProcessSource, session: Session) -> None:
        holds: list[ExitStack] = []

        def while_stopped() -> Session:
            if not holds:
                raise TargetError(f"process {source.pid} is running; read it inside a `with` block")
            return session

        super().__init__(while_stopped)
        self._holds = holds
        self._source = source
        self._own_session = session
        self._proven_modules: Sequence[Module] | None = None
        self._proven_refusals: set[str] = set()

    @property
    def stopped_seconds(self) -> float:
        """How long the last finished stop lasted."""
        return self._source.stopped_seconds

    def sample(self, *, running: bool = False, only: int | None = None) -> list[tuple[Thread, Snapshot]]:
        """Stops the threads briefly, and returns each with its stack. They have the kernel's names.

        With `running` it stops only those on a CPU, and with `only` just the one with that id.
        """
        tids = self._source.chosen_threads(running=running, only=only)
        taken: list[tuple[Thread, Snapshot]] = []

        def walk() -> None:
            self._forget_last_stop()
            stop = Stop(self._get_session)
            for native in filter(None, map(stop.session.target.thread, tids)):
                thread = Thread(KnownThread(native, []), stop)
                taken.append((thread, thread.snapshot()))

        if tids:
            with self._prepared() as hold:
                self._holds.append(hold)
                hold.callback(self._holds.clear)
                self._source.stop_for(walk, tids if running or only is not None else None)
            self.check_alive()
        return taken

    def read_threads(self, read: Callable[[Thread], _Result], *, only: int | None = None) -> list[_Result]:
        """Outside a `with` block this stops the process only to copy memory, and reads one such copy.

        `read` may then be called more than once for a thread, so it should do nothing but read.
        """
        if self._holds:
            return super().read_threads(read, only=only)
        return self._in_short_stops(lambda: self._threads(only), read, _COPIES_FOR_THREADS)

    def read_instant(self, read: Callable[[Process], _Result]) -> _Result:
        """The same for a `read` that needs the whole process, as `findings` does.

        It waits for the end of a collection, since objects cannot be read during one.
        """
        if self._holds:
            return read(self)
        return between_collections(self._session, lambda: read(self), self._from_a_copy, self._in_one_stop)

    def read_with_tasks(self, read: Callable[[Process], _Result]) -> _Result:
        """A heap is too large to copy. The process runs during most of its search, and stops for the rest."""
        if self._holds or not any(isinstance(each, SearchedHeap) for each in self._session.runtimes):
            return self.read_instant(read)
        self.search_ahead()
        return between_collections(self._session, lambda: read(self), self._in_one_stop, self._in_one_stop)

    def stopping_signal(self) -> str | None:
        return self._source.hold.stopping_signal

    def _from_a_copy(self, read: Callable[[], _Result]) -> _Result:
        from mixbt.api.short_stops import WholeProcess

        return self._in_short_stops(lambda: [WholeProcess()], lambda _: read(), _COPIES_FOR_PROCESS)[0]

    def _in_one_stop(self, read: Callable[[], _Result]) -> _Result:
        with self:
            result = read()
            self.check_alive()
        return result

    def _in_short_stops(
        self, parts: Callable[[], Sequence[_Part]], read: Callable[[_Part], _Result], copies: int
    ) -> list[_Result]:
        from mixbt.api.short_stops import ShortStops

        with self._prepared() as hold:
            self._holds.append(hold)
            hold.callback(self._holds.clear)
            reading = ShortStops(self._source, self._own_session, self._forget_last_stop, parts, read, copies)
            results = reading.run()
        self.check_alive()
        return results

    def __enter__(self) -> LiveProcess:
        with self._prepared() as hold:
            hold.enter_context(self._source.stopped())
            self._forget_last_stop()
            self._holds.append(hold.pop_all())
        return self

    def _prepared(self) -> ExitStack:
        """Does what needs no stopped process, and returns what is to be closed after the stop."""
        if self._holds:
            raise TargetError(f"process {self._source.pid} is stopped already")
        session = self._own_session
        _ = session.runtimes
        hold = ExitStack()
        hold.enter_context(session.target.symbols.postponing_downloads(session.files_changed))
        return hold

    def _forget_last_stop(self) -> None:
        self._own_session.resumed()
        self._confirm_modules()
        self._confirm_refusals()

    def _confirm_refusals(self) -> None:
        """A runtime's checks may have failed only because the process changed under them."""
        session = self._own_session
        if doubted := session.refusals.keys() - self._proven_refusals:
            session.try_again(doubted)
            if not self._source.has_late_reads:
                self._proven_refusals = set(session.refusals)

    def _confirm_modules(self) -> None:
        session, source = self._own_session, self._source
        is_confirmed = False
        if source.modules_have_changed():
            session.modules_changed()
        elif session.target.modules is self._proven_modules:
            return
        else:
            # They were found while the process ran, when one library may have taken the place of another.
            is_confirmed = session.confirm_modules()
        modules = session.target.modules
        # A sample may leave threads running, and then two looks that agree have to do.
        is_proven = not source.has_late_reads and (is_confirmed or not source.left_some_running)
        self._proven_modules = modules if is_proven else None

    def __exit__(self, *error: Any) -> None:
        self._holds.pop().__exit__(*error)

    def __repr__(self) -> str:
        return f"<LiveProcess {self._source.pid}>"

    @property
    def _session(self) -> Session:
        return self._own_session


def _roots(sysroot: Path | None) -> tuple[str, ...]:
    if sysroot is None:
        return ("",)
    if not os.path.isdir(sysroot):
        raise TargetError(f"the sysroot {os.fspath(sysroot)} is not a directory")
    return os.fspath(sysroot), ""


def symbol_store(paths: Sequence[Path], debuginfod: bool) -> SymbolStore:
    if isinstance(paths, (str, os.PathLike)):
        raise TypeError("symbols is a list of paths")
    for path in paths:
        if not os.path.exists(path):
            raise TargetError(f"there are no symbols at {os.fspath(path)}: it does not exist")
    return SymbolStore([os.fspath(path) for path in paths], download=debuginfod)


def debug_directories_from(paths: Sequence[Path] | None) -> Sequence[str]:
    if isinstance(paths, str):
        raise TypeError("debug_directories is a list of paths")
    return DEFAULT_DEBUG_DIRECTORIES if paths is None else [os.fspath(path) for path in paths]


def _plain_file(stream: IO[bytes], name: str, progress: Progress | None) -> IO[bytes]:
    """The stream itself if it can be read in place, or else an unpacked copy."""
    from mixbt.process.sources.core.source import MAGICS

    if stream.seekable() and stream.tell() == 0:
        is_plain = stream.read(len(MAGIC)) in MAGICS
        stream.seek(0)
        if is_plain:
            return stream
    from mixbt.process.sources.core.unpack import private_copy

    with progress(stream) if progress else nullcontext(lambda _: None) as advance:
        return private_copy(stream, name, advance)
