"""`thread list` with the runtimes' names for threads. LLDB cannot be told them, so its text is changed."""

from __future__ import annotations

import re

import lldb

from mixbt.adapters.lldb import host
from mixbt.adapters.lldb.overrides import answer
from mixbt.render.text import quoted
from mixbt.walk.session import Session
from mixbt.walk.walker import managed_names

_THREAD_LINE = re.compile(
    r"^(?P<start>.{0,12}thread #(?P<index>\d+): .*?)(?P<end>, stop reason = .*)?$", re.MULTILINE
)


def list_threads(session: Session, process: lldb.SBProcess) -> bool:
    """Carries out the command. False leaves it to LLDB."""
    names = managed_names(session)
    debugger = process.GetTarget().GetDebugger()
    listing = host.run(debugger, "thread list") if names else None
    if listing is None:
        return False

    def renamed(line: re.Match[str]) -> str:
        name = names.get(process.GetThreadByIndexID(int(line["index"])).GetThreadID())
        if not name:
            return line[0]
        start = line["start"].partition(", name = ")[0]
        return f"{start}, name = " + quoted(name, "'") + (line["end"] or "")

    answer(debugger, _THREAD_LINE.sub(renamed, listing))
    return True
