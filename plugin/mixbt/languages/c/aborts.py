"""The message that glibc keeps for debuggers as it aborts (`__abort_msg` in include/stdlib.h)."""

from __future__ import annotations

from mixbt.model.errors import TargetError
from mixbt.model.log import dropping
from mixbt.process.target import Target

_TEXT, _MAX_LENGTH = 4, 2000


def abort_message(target: Target) -> str | None:
    with dropping(TargetError):
        variable = target.exported("__abort_msg")
        if record := variable and target.memory.pointer(variable):
            return target.memory.terminated(record + _TEXT, _MAX_LENGTH).decode(errors="replace").strip()
    return None
