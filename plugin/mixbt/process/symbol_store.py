"""Where files are sought by build ID or by name: the user's folders and archives, and debuginfod."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from mmap import mmap

from mixbt.formats.elf.file import Elf, map_regular
from mixbt.formats.stored_file import StoredFile
from mixbt.model.errors import TargetError
from mixbt.process.debuginfod import Debuginfod

PACKAGE_SUFFIXES = (".hap", ".hsp", ".hqf")
_PLACES_VARIABLE = "MIXBT_SYMBOLS"


class SymbolStore:
    """The places are searched once, when a file is first wanted. Only `download` allows the network."""

    def __init__(self, places: Sequence[str] = (), *, download: bool = False) -> None:
        from_environment = filter(None, os.environ.get(_PLACES_VARIABLE, "").split(os.pathsep))
        self._places = list(dict.fromkeys([*places, *from_environment]))
        self.problems: dict[str, None] = {}
        self._debuginfod = Debuginfod(self._report, download=download)
        self._postponed: list[tuple[bytes, str, str]] | None = None
        self._may_download = download
        self._opened: dict[StoredFile, Elf | None] = {}

    @cached_property
    def files(self) -> dict[StoredFile, bytes | None]:
        """All that the places hold, each with its build ID."""
        if not self._places:
            return {}
        from mixbt.process.symbol_index import list_files

        return dict(listed for place in self._places for listed in list_files(place, self._report))

    def named(self, name: str) -> list[StoredFile]:
        return [file for file in self.files if file.name == name]

    def with_build_id(self, build_id: bytes | None) -> Iterator[Elf]:
        """The libraries and debug files of one build that are on this machine."""
        if build_id:
            cached = map(StoredFile, self._debuginfod.cached(build_id))
            for file in (*self._by_build_id.get(build_id, ()), *cached):
                if (elf := self._open(file)) and elf.build_id == build_id:
                    yield elf

    def download(self, build_id: bytes | None, kind: str, name: str) -> Elf | None:
        """A build's "debuginfo" or "executable", if downloads are allowed and a server has it."""
        if not build_id or not self._may_download:
            return None
        if self._postponed is not None:
            self._postponed.append((build_id, kind, name))
            return None
        path = self._debuginfod.download(build_id, kind, name)
        return self._open(StoredFile(path)) if path else None

    @contextmanager
    def postponing_downloads(self, on_arrival: Callable[[], None]) -> Iterator[None]:
        """A context that leaves downloads until its end, so that a stopped process never waits for one."""
        wanted = self._postponed = []
        try:
            yield
        finally:
            self._postponed = None
        arrived = [self.download(*each) for each in wanted]
        if any(arrived):
            on_arrival()

    def other_build(self, name: str, build_id: bytes) -> str | None:
        """A remark on a library that has the wanted name, but another build ID."""
        for file in self.named(name):
            if (found := self.files[file]) != build_id:
                return f"{file} is of another build ({found.hex() if found else 'it has no build ID'})"
        return None

    def package(self, path: str) -> bytes | mmap | None:
        """The package or `.abc` file that a device has at a path. Only its name can tell which that is."""
        name = posixpath.basename(path)
        if not name.endswith((".abc", *PACKAGE_SUFFIXES)):
            return None
        # A device has `entry.hap` where hvigor wrote `entry-default-signed.hap`.
        stem, suffix = posixpath.splitext(name)
        built = [
            each for each in self.files if each.name.startswith(f"{stem}-") and each.name.endswith(suffix)
        ]
        signed = [each for each in built if each.name.endswith(f"-signed{suffix}")]
        candidates = self.named(name) or signed or built
        try:
            if len(candidates) == 1 and not candidates[0].members:
                return map_regular(candidates[0].path)
            contents = {file.read() for file in candidates}
        except TargetError as error:
            self._report(f"cannot read {name} among the symbols: {error}")
            return None
        if len(contents) > 1:
            self._report(f"{path} may be {' or '.join(map(str, candidates))}; give only the target's own")
            return None
        return next(iter(contents), None)

    @cached_property
    def _by_build_id(self) -> dict[bytes | None, list[StoredFile]]:
        index: dict[bytes | None, list[StoredFile]] = {}
        for file, build_id in self.files.items():
            index.setdefault(build_id, []).append(file)
        return index

    def _open(self, file: StoredFile) -> Elf | None:
        if file not in self._opened:
            self._opened[file] = None
            try:
                self._opened[file] = (
                    Elf(file.read() or b"", str(file)) if file.members else Elf.open(file.path)
                )
            except TargetError as error:
                self._report(f"cannot use {file}: {error}")
        return self._opened[file]

    def _report(self, problem: str) -> None:
        self.problems[problem] = None
