"""Finds a managed method's source file as GDB finds a C function's."""

from __future__ import annotations

import os
import re

import gdb

from mixbt.adapters.common.sources import SourceSearch, recorded_path
from mixbt.adapters.gdb.output import capture, write_line
from mixbt.model.frames import Site
from mixbt.process.target import Target
from mixbt.render.text import diagnostic

_searches: dict[int, SourceSearch] = {}
"""By the inferior's number."""
_said: set[str] = set()


def search_sources_of(inferior: gdb.Inferior, target: Target) -> None:
    """Call this for each new process or core."""
    _searches[inferior.num] = SourceSearch(target)
    _said.clear()


def find_source(site: Site) -> str | None:
    """The full path of the verified file, found through `set substitute-path` and `directory`.

    If a file was found but refused, this says why, once for each process.
    """
    search = _searches.get(gdb.selected_inferior().num)
    path = recorded_path(site)
    if search is None or not path:
        return None
    path = _substituted(path)
    folders = [
        os.curdir if folder == "$cwd" else folder
        for folder in str(gdb.parameter("directories")).split(os.pathsep)
        if folder != "$cdir"
    ]
    found = search.find(site, [path] if os.path.isabs(path) else [], folders, path)
    if found.refusal and found.refusal not in _said:
        _said.add(found.refusal)
        write_line(diagnostic(found.refusal), gdb.STDERR)
    return found.path


def _substituted(path: str) -> str:
    for old, new in re.findall(r"^ +`(.*)' -> `(.*)'\.$", capture("show substitute-path"), re.MULTILINE):
        if path == old or path.startswith(old + "/"):
            return str(new) + path[len(old) :]
    return path
