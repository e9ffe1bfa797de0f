"""Gives names and lines to frames that were recorded elsewhere, from files alone."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from mixbt.api.opening import Path, debug_directories_from, symbol_store
from mixbt.formats.device_log import Application, ScriptFrame
from mixbt.lookup.by_build_id import BuildIdLookup
from mixbt.model.frames import Site


class Symbolizer:
    """The arguments are as those of `open_core`."""

    def __init__(
        self,
        symbols: Sequence[Path] = (),
        *,
        debug_directories: Sequence[Path] | None = None,
        debuginfod: bool = False,
    ) -> None:
        self._store = symbol_store(symbols, debuginfod)
        self._native = BuildIdLookup(self._store, debug_directories_from(debug_directories))

    def native(self, build_id: bytes, path: str, offset: int, base: int = 0) -> Sequence[Site]:
        """The functions inlined at an offset in a module, innermost first, and then the function itself."""
        return self._native.sites(build_id, path, offset, base)

    def scripts(
        self, frames: Iterable[ScriptFrame], application: Application
    ) -> dict[ScriptFrame, ScriptFrame]:
        """The Ark frames that can be resolved, each with its name and place in the source."""
        from mixbt.runtimes.ark.code.logged import LoggedSources

        return LoggedSources(self._store, application, self._native.report).originals(frames)

    def problems(self) -> list[str]:
        """The files that were missing or of no use: one line each."""
        return self._native.problems()
