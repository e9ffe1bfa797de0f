"""Finds a managed method's source file for a debugger to show, and refuses one that is not the method's."""

from __future__ import annotations

import atexit
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from mixbt.adapters.common.source_checks import MAX_SOURCE_SIZE, contradiction, plain_lines
from mixbt.languages.java.sources import archives_of, package_of
from mixbt.model.errors import TargetError
from mixbt.model.frames import Site
from mixbt.process.age import is_newer_than_target
from mixbt.process.target import Target

if TYPE_CHECKING:
    from tempfile import TemporaryDirectory

    from mixbt.formats.source_archive import SourceArchive

_ARCHIVE_SUFFIXES = (".jar", ".zip")
_unpacked: list[TemporaryDirectory[str]] = []
"""The private folder, once there is one."""


class Found(NamedTuple):
    path: str | None = None
    refusal: str | None = None
    """With no path: one line on why a file that was there is not shown."""


class _Candidate(NamedTuple):
    name: str
    """For messages, and the path of a file on disk."""
    text: bytes
    on_disk: bool


def recorded_path(site: Site) -> str:
    return (site.source_path or site.file or "").replace("\\", "/")


def remove_unpacked() -> None:
    while _unpacked:
        _unpacked.pop().cleanup()


class SourceSearch:
    """Lasts as long as the process or core."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._archives: dict[str, SourceArchive] = {}
        self._own_archives: list[str] | None = None
        self._found: dict[tuple[object, ...], Found] = {}

    def find(self, site: Site, paths: Sequence[str], folders: Sequence[str], wanted: str = "") -> Found:
        """Tries `paths`, then `folders`, any of which may be an archive, then what the target came with.

        In the folders it looks for `wanted`, by default the recorded path, and then for its last part.
        """
        wanted = wanted or recorded_path(site)
        if not wanted or "\0" in wanted:
            return Found()
        tails = (wanted.lstrip("/"), os.path.basename(wanted))
        paths = [*paths, *(os.path.join(folder, tail) for tail in tails for folder in folders)]
        files = tuple(dict.fromkeys(os.path.abspath(path) for path in paths if os.path.isfile(path)))
        archives = tuple(
            each for each in folders if each.endswith(_ARCHIVE_SUFFIXES) and os.path.isfile(each)
        )
        try:
            key = (site, files, archives, tuple(os.stat(file).st_mtime_ns for file in files))
            if key not in self._found:
                self._found[key] = self._search(site, files, archives)
        except OSError as error:
            return Found(refusal=f"{error.filename} is not shown: {error.strerror}")
        except TargetError as error:
            return Found(refusal=f"{tails[1]} is not shown: {error}")
        return self._found[key]

    def _search(self, site: Site, files: Sequence[str], archives: Sequence[str]) -> Found:
        refusal = None
        for candidate in self._candidates(site, files, archives):
            if reason := contradiction(site, candidate.text):
                refusal = refusal or f"{candidate.name} is not shown: {reason}"
            elif candidate.on_disk:
                self._doubt(site, candidate.name)
                return Found(candidate.name)
            else:
                return Found(_unpack(os.path.basename(recorded_path(site)), candidate.text))
        return Found(refusal=refusal)

    def _doubt(self, site: Site, path: str) -> None:
        """Warns of a JVM's source file that was saved too late. An edit within a line moves no other."""
        source = self._target.source
        if package_of(site) is not None and is_newer_than_target(source, path):
            moment = "the process" if source.live else "the core"
            self._target.report(
                f"{path} is newer than {moment}, and nothing proves that it is the text that was compiled"
            )

    def _candidates(self, site: Site, files: Sequence[str], archives: Sequence[str]) -> Iterator[_Candidate]:
        for path in files:
            with open(path, "rb") as file:
                yield _Candidate(path, file.read(MAX_SOURCE_SIZE + 1), on_disk=True)
        record = site.source_record
        if record and record.read_embedded and (text := record.read_embedded()) is not None:
            yield _Candidate(f"the embedded copy of {site.file}", text, on_disk=False)
        for archive in archives:
            yield from self._members(site, [archive])
        if package_of(site) is not None:
            if self._own_archives is None:
                self._own_archives = archives_of(self._target)
            yield from self._members(site, self._own_archives)

    def _members(self, site: Site, archives: Sequence[str]) -> list[_Candidate]:
        """TargetError if several different files fit, since nothing tells which one the class came from."""
        found = [
            _Candidate(f"{name} in {path}", text, on_disk=False)
            for path in archives
            for name, text in self._archive(path).read_all(recorded_path(site), MAX_SOURCE_SIZE + 1)
        ]
        fitting = {plain_lines(each.text): each.name for each in found if not contradiction(site, each.text)}
        if len(fitting) > 1:
            first, second, *_ = fitting.values()
            raise TargetError(f"it may be {first} or {second}, which differ")
        return found

    def _archive(self, path: str) -> SourceArchive:
        if path not in self._archives:
            from mixbt.formats.source_archive import SourceArchive

            self._archives[path] = SourceArchive(path)
        return self._archives[path]


def _unpack(name: str, text: bytes) -> str:
    """The path of a private copy, which keeps the file's name. The same text always gets the same path."""
    import hashlib
    from tempfile import TemporaryDirectory

    try:
        if not _unpacked:
            _unpacked.append(TemporaryDirectory(prefix="mixbt-sources-"))
            atexit.register(remove_unpacked)
        folder = os.path.join(_unpacked[0].name, hashlib.sha256(text).hexdigest()[:16])
        path = os.path.join(folder, name)
        if not os.path.isfile(path) or os.path.getsize(path) != len(text):
            os.makedirs(folder, exist_ok=True)
            with open(path, "wb") as file:
                file.write(text)
    except OSError as error:
        raise TargetError(f"it cannot be unpacked in the temporary folder: {error.strerror}") from None
    return path
