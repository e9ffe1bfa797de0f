"""Those of LLDB's settings that apply to managed frames too."""

from __future__ import annotations

import os
import re

import lldb

from mixbt.adapters.lldb import host
from mixbt.model.frames import Site
from mixbt.render.text import printable
from mixbt.render.values import Limits
from mixbt.walk.session import DEFAULT_DEBUG_DIRECTORIES


class Settings:
    """As they are during one command."""

    def __init__(self, debugger: lldb.SBDebugger) -> None:
        defaults = Limits()
        self.limits = Limits(
            _number(debugger, "target.max-children-count", defaults.elements),
            _number(debugger, "target.max-string-summary-length", defaults.characters),
        )
        self._source_map = re.findall(r'"(.*)" -> "(.*)"', _show(debugger, "target.source-map"))
        self._found: dict[str, str] = {}

    def source_file(self, site: Site) -> str | None:
        """A full path if the file is there. As in LLDB, "." in `target.source-map` maps relative paths."""
        recorded = site.source_path or site.file
        if not recorded or site.line is None:
            return None
        if recorded not in self._found:
            self._found[recorded] = printable(self._find(recorded.replace("\\", "/")))
        return self._found[recorded]

    def _find(self, path: str) -> str:
        tails = () if os.path.isabs(path) else (path, os.path.basename(path))
        candidates = []
        for old, new in (*self._source_map, (".", ".")):
            if old in (".", ""):
                candidates += [os.path.join(new, tail) for tail in tails]
            elif path.startswith(prefix := old.replace("\\", "/").rstrip("/") + "/"):
                candidates.append(os.path.join(new, path[len(prefix) :]))
        return next((os.path.abspath(each) for each in candidates if os.path.isfile(each)), path)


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
