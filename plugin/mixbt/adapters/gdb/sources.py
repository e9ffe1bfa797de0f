"""Finds a managed method's source file as GDB finds a C function's."""

from __future__ import annotations

import os
import re

import gdb

from mixbt.adapters.common.sources import Found, SourceSearch, recorded_path
from mixbt.adapters.gdb.output import NOTICES
from mixbt.adapters.gdb.quiet_commands import ask
from mixbt.model.frames import Site
from mixbt.process.target import Target
from mixbt.render.text import diagnostic, printable

_searches: dict[int, SourceSearch] = {}
"""By the inferior's number."""


def search_sources_of(inferior: gdb.Inferior, target: Target) -> None:
    """Call this for each new process or core."""
    _searches[inferior.num] = SourceSearch(target)


def find_source(site: Site) -> str | None:
    """The full path of the verified file, found through `set substitute-path` and `directory`.

    If a file was found but refused, this says why, once for each process.
    """
    return _find(site).path


def source_for_symbol(site: Site) -> tuple[str, str]:
    """A folder and a name by which GDB's own search finds the verified file, and no other."""
    found = _find(site)
    folder, name = os.path.split(found.path or printable(recorded_path(site)))
    if found.refusal:
        return "", f"{name} (not found)"
    # GDB looks in the user's folders before it looks in the one that the symbol names.
    namesakes = (os.path.join(each, name) for each in _folders())
    if found.path and any(
        os.path.isfile(each) and not os.path.samefile(each, found.path) for each in namesakes
    ):
        return "", found.path
    return folder, name


def _folders() -> list[str]:
    folders = str(gdb.parameter("directories")).split(os.pathsep)
    return [os.curdir if folder == "$cwd" else folder for folder in folders if folder != "$cdir"]


def _find(site: Site) -> Found:
    search = _searches.get(gdb.selected_inferior().num)
    path = recorded_path(site)
    if search is None or not path:
        return Found()
    path = _substituted(path)
    found = search.find(site, [path] if os.path.isabs(path) else [], _folders(), path)
    if found.refusal:
        NOTICES.say_once(diagnostic(found.refusal))
    return found


def _substituted(path: str) -> str:
    for old, new in re.findall(r"^ +`(.*)' -> `(.*)'\.$", ask("show substitute-path"), re.MULTILINE):
        if path == old or path.startswith(old + "/"):
            return str(new) + path[len(old) :]
    return path
