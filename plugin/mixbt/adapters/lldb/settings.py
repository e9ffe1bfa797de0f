"""Those of LLDB's settings that apply to managed frames too."""

from __future__ import annotations

import os
import re

import lldb

from mixbt.adapters.common.sources import Found, SourceSearch, recorded_path, remove_unpacked
from mixbt.adapters.lldb import host
from mixbt.model.frames import Site
from mixbt.process.target import Target
from mixbt.render.text import printable
from mixbt.render.values import Limits
from mixbt.walk.session import DEFAULT_DEBUG_DIRECTORIES

_NO_FOLDER = "/<no source>"


class Settings:
    """As they are during one command."""

    def __init__(self, debugger: lldb.SBDebugger, sources: SourceSearch) -> None:
        defaults = Limits()
        self.limits = Limits(
            _number(debugger, "target.max-children-count", defaults.elements),
            _number(debugger, "target.max-string-summary-length", defaults.characters),
        )
        self._source_map = re.findall(r'"(.*)" -> "(.*)"', _show(debugger, "target.source-map"))
        self._sources = sources
        self._found: dict[Site, Found] = {}

    def source_file(self, site: Site) -> str | None:
        """The path to give LLDB: the verified file's, or else one under which it finds no other file."""
        recorded = recorded_path(site)
        if not recorded or site.line is None:
            return None
        found = self._find(site)
        if found.refusal:
            return f"{_NO_FOLDER}/{printable(os.path.basename(recorded))}"
        return printable(found.path or recorded)

    def source_refusal(self, site: Site) -> str | None:
        """Why a file that was found is not shown."""
        return None if site.line is None else self._find(site).refusal

    def _find(self, site: Site) -> Found:
        """As in LLDB, "." in `target.source-map` maps relative paths."""
        if site not in self._found:
            path = recorded_path(site)
            paths, folders = [], []
            for old, new in self._source_map:
                if old in (".", ""):
                    folders.append(new)
                elif path.startswith(prefix := old.replace("\\", "/").rstrip("/") + "/"):
                    paths.append(os.path.join(new, path[len(prefix) :]))
            if os.path.isabs(path):
                self._found[site] = self._sources.find(site, [*paths, path], [])
            else:
                self._found[site] = self._sources.find(site, paths, [*folders, "."])
        return self._found[site]


def source_search(debugger: lldb.SBDebugger, target: Target) -> SourceSearch:
    """LLDB runs none of Python's exit handlers. Before 19 it keeps only one callback of its own kind."""
    at_exit = getattr(debugger, "AddDestroyCallback", None) or getattr(debugger, "SetDestroyCallback", None)
    if at_exit is not None:
        at_exit(lambda _: remove_unpacked())
    return SourceSearch(target)


def debug_directories(debugger: lldb.SBDebugger) -> list[str]:
    if "true" not in _show(debugger, "symbols.enable-external-lookup"):
        return []
    listing = _show(debugger, "target.debug-file-search-paths")
    return [*re.findall(r"^ *\[\d+\]: (.*)$", listing, re.MULTILINE), *DEFAULT_DEBUG_DIRECTORIES]


def roots(debugger: lldb.SBDebugger) -> tuple[str, ...]:
    sysroot = re.search(r"^ *Sysroot: (.+?)/*$", host.run(debugger, "platform status") or "", re.MULTILINE)
    return (sysroot[1], "") if sysroot else ("",)


def _show(debugger: lldb.SBDebugger, name: str) -> str:
    return host.run(debugger, f"settings show {name}") or ""


def _number(debugger: lldb.SBDebugger, name: str, default: int) -> int:
    value = _show(debugger, name).rpartition("=")[2].strip()
    return int(value) if value.isdigit() else default
