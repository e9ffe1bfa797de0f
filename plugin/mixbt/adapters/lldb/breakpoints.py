"""The user's breakpoints that name managed code, where none can be set."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import lldb

from mixbt.adapters.common.breakpoints import cannot_be_set, is_managed_location
from mixbt.model.frames import Site
from mixbt.render.frames import title
from mixbt.render.text import printable
from mixbt.runtimes import KNOWN
from mixbt.walk.session import Session
from mixbt.walk.walker import links

_FILE_OPTIONS = ("-f", "--file", "-y", "--joint-specifier")
_NAME_OPTIONS = ("-n", "--name", "-F", "--fullname", "-b", "--basename", "-M", "--method")
_DEPTH = 200
"""How far a stack is searched for a method of the name that a breakpoint gives."""


def is_by_address(words: list[str]) -> bool:
    """Whether these arguments of `breakpoint set` give an address."""
    return any(word.startswith(("-a", "--address")) for word in words)


def names_managed_code(session: Session, process: lldb.SBProcess, words: list[str]) -> bool:
    """Whether these arguments of `breakpoint set` name a managed file, or a method on the selected stack."""
    places = [value for option, value in zip(words, words[1:]) if option in (*_FILE_OPTIONS, *_NAME_OPTIONS)]
    return any(_is_managed(session, process, place, walk=True) for place in places)


def explanations(session: Session, process: lldb.SBProcess, *, walk: bool) -> Iterator[str]:
    """A line for each breakpoint that waits for managed code. Methods are known only with a `walk`."""
    for point in process.GetTarget().breakpoint_iter():
        if point.GetNumLocations():
            continue
        options = _resolver(point)
        places = options.get("SymbolNames", [])
        if "FileName" in options:
            places = [f"{os.path.basename(options['FileName'])}:{options.get('LineNumber')}"]
        for place in places:
            if _is_managed(session, process, place, walk=walk):
                yield cannot_be_set(point.GetID(), printable(place))


def could_bind(target: lldb.SBTarget, site: Site) -> bool:
    """Whether one of the user's breakpoints might bind to a generated function for this site."""
    for point in target.breakpoint_iter():
        options = _resolver(point)
        if "FileName" in options:
            may_match = _file_name(options["FileName"]) == _file_name(site.source_path or site.file or "")
        elif "SymbolNames" in options:
            may_match = title(site) in options["SymbolNames"]
        else:
            # A pattern, or a resolver of the user's own.
            may_match = "AddressOffset" not in options
        if may_match:
            return True
    return False


def _file_name(path: str) -> str:
    return re.split(r"[/\\]", path)[-1]


def _resolver(point: lldb.SBBreakpoint) -> dict[str, Any]:
    """What the breakpoint looks for. It is empty for the kinds that LLDB cannot save."""
    stream = lldb.SBStream()
    point.SerializeToStructuredData().GetAsJSON(stream)
    saved = json.loads(stream.GetData() or "{}")
    return dict(saved.get("Breakpoint", {}).get("BKPTResolver", {}).get("Options", {}))


def _is_managed(session: Session, process: lldb.SBProcess, place: str, *, walk: bool) -> bool:
    names = {runtime.name for runtime in session.runtimes} | session.refusals.keys()
    runtimes = [signs for signs in KNOWN if signs.name in names]
    if is_managed_location(place, runtimes):
        return True
    if not (walk and runtimes) or process.GetTarget().FindFunctions(place).GetSize():
        return False
    thread = session.target.thread(process.GetSelectedThread().GetThreadID())
    found = islice(links(session, thread), _DEPTH) if thread else ()
    return is_managed_location(place, (), [frame.site for link in found for frame in link.frames])
