"""Leads from the JS frames of a log or a saved report to the source, with no process to ask."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from mixbt.formats.ark.abc import MAX_FILE_SIZE, AbcFile, Method, display_name
from mixbt.formats.ark.source_map import SourceMap, json_object
from mixbt.formats.device_log import Application, ScriptFrame
from mixbt.formats.stored_file import StoredFile
from mixbt.model.errors import TargetError
from mixbt.model.log import dropping
from mixbt.process.symbol_store import SymbolStore
from mixbt.runtimes.ark.code.origins import (
    MAPS_IN_PACKAGE,
    MAPS_NAME,
    NAME_CACHE,
    SYMBOLS_ARCHIVE,
    MapFiles,
    Origin,
    maps_in,
    module_of,
)

_BYTECODE_IN_PACKAGE = "ets/modules.abc"
_MAX_MANIFEST_SIZE = 16 << 20


class _Package(NamedTuple):
    """A package among the symbols, as a witness of one intermediate file."""

    maps: StoredFile
    """Where its own maps are, if it has any."""
    calls: list[tuple[int, int]]
    difference: str | None
    """What shows that the frames are not from this build."""


class LoggedSources:
    """A map does not name its build. A package ties the two: it must hold the frames, and the map fit it."""

    def __init__(self, store: SymbolStore, application: Application, report: Callable[[str], None]) -> None:
        self._store = store
        self._application = application
        self._report = report
        self._files = MapFiles(report)

    def originals(self, frames: Iterable[ScriptFrame]) -> dict[ScriptFrame, ScriptFrame]:
        """The frames that can be resolved, each with its original name and place."""
        by_file: dict[str, list[ScriptFrame]] = {}
        for frame in dict.fromkeys(frames):
            by_file.setdefault(frame.file, []).append(frame)
        return dict(pair for file, same in by_file.items() for pair in self._in_file(file, same))

    def _in_file(self, file: str, frames: list[ScriptFrame]) -> Iterator[tuple[ScriptFrame, ScriptFrame]]:
        places = maps_in(self._store, file)
        maps = {place: found for place in places if (found := self._files.source_map(place, file))}
        if not maps and ("|" in file or (file.endswith(".ets") and frames[0].is_raw)):
            module = module_of(file)
            self._report(f"missing: the source map of {module} ({module}-{MAPS_NAME} or {SYMBOLS_ARCHIVE})")
        # Old bytecode gives the intermediate file its source's name, and no position may be mapped twice.
        if any(each.only_source == file for each in maps.values()):
            frames = [frame for frame in frames if frame.is_raw]
        fitting = self._fitting(file, frames, maps) if maps and frames else []
        if not fitting:
            return
        caches = map(self._files.name_cache, self._store.named(NAME_CACHE))
        origin = Origin(fitting, [cache for cache in caches if cache])
        for frame in frames:
            # Column 1 is what the VM prints where the bytecode has none.
            position = origin.position(frame.line, frame.column if frame.column > 1 else None)
            if isinstance(position, str):
                lines = sorted({line for each in fitting for line in each.source_lines(frame.line)})
                choices = f"; see {origin.only_source}, lines {', '.join(map(str, lines))}" if lines else ""
                self._report(f"{file}:{frame.line}:{frame.column} has {position}{choices}")
            else:
                name = origin.function(frame.function, position.file, position.line)
                yield frame, ScriptFrame(name, *position)

    def _fitting(
        self, file: str, frames: Sequence[ScriptFrame], maps: dict[StoredFile, SourceMap]
    ) -> list[SourceMap]:
        packages = list(self._packages(file, frames))
        for package in packages:
            if package.difference is None and package.maps in maps:
                return [maps[package.maps]]
        misfits = {place: _misfit(place, each, frames, packages) for place, each in maps.items()}
        if all(misfits.values()):
            for place, reason in misfits.items():
                self._report(f"the source map {place} is not applied to {file}: {reason}")
        return [each for place, each in maps.items() if not misfits[place]]

    def _packages(self, file: str, frames: Sequence[ScriptFrame]) -> Iterator[_Package]:
        for place, abc, first_methods in self._bytecode:
            if file in first_methods:
                with dropping(TargetError):
                    first = first_methods[file]
                    difference = self._other_application(place) or _lacking(abc, first, frames)
                    holder = StoredFile(place.path, place.members[:-1])
                    calls = list(abc.calls_beside(first, file))
                    yield _Package(
                        place.sibling(MAPS_IN_PACKAGE), calls, difference and f"{holder}, {difference}"
                    )

    @cached_property
    def _bytecode(self) -> list[tuple[StoredFile, AbcFile, dict[str | None, Method]]]:
        """Each package's bytecode, with a method of each of its intermediate files."""
        found = []
        for place in self._store.files:
            if place.members[-1:] == (_BYTECODE_IN_PACKAGE,):
                try:
                    abc = AbcFile.of(place.read(MAX_FILE_SIZE) or b"")
                    files = {
                        abc.source_file(each, abc.debug_info(each)): each for each in abc.first_methods()
                    }
                    found.append((place, abc, files))
                except TargetError as error:
                    self._report(f"cannot use {place}: {error}")
        return found

    def _other_application(self, bytecode: StoredFile) -> str | None:
        with dropping(TargetError):
            app = json_object(bytecode.sibling("module.json").read(_MAX_MANIFEST_SIZE) or b"").get("app")
            for field, logged in zip(("bundleName", "versionCode"), self._application):
                if isinstance(app, dict) and logged is not None and app.get(field, logged) != logged:
                    return f"whose {field} is {app[field]}, not {logged}"
        return None


def _lacking(abc: AbcFile, first: Method, frames: Sequence[ScriptFrame]) -> str | None:
    """Names a frame that no method of the file can have given."""
    places = set()
    for method in abc.methods_beside(first):
        name, info = display_name(abc.name(method)), abc.debug_info(method)
        for offset, _ in (*info.lines, *info.columns):
            places |= {(name, info.line(offset), column) for column in (1, info.column(offset))}
    for frame in frames:
        if (display_name(frame.function), frame.line, max(frame.column, 1)) not in places:
            return f"which has no {frame.function} at {frame.line}:{frame.column}"
    return None


def _misfit(
    place: StoredFile, source_map: SourceMap, frames: Sequence[ScriptFrame], packages: Sequence[_Package]
) -> str | None:
    """Why a map is not that of the frames' build. None if nothing shows that."""
    own = [package for package in packages if package.difference is None]
    for package in packages:
        if package.difference and (place == package.maps or (not own and source_map.fits(package.calls))):
            return f"it belongs to {package.difference}"
    if own and all(source_map.fits(package.calls) is False for package in own):
        return "it does not fit the package's bytecode"
    if not own and source_map.fits((frame.line, frame.column) for frame in frames) is False:
        return "it does not fit the frames' positions"
    return None
