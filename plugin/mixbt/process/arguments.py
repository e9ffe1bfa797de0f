"""The arguments and environment that the target was started with."""

from __future__ import annotations

from mixbt.model.errors import TargetError
from mixbt.model.log import dropped
from mixbt.process.maps import path_text
from mixbt.process.target import Target

_MAX_SIZE = 2 << 20


def start_strings(target: Target) -> list[str]:
    """The arguments, then the environment, as the kernel laid them out at the top of the first stack."""
    variable = target.exported("program_invocation_name")
    if variable is None:
        return []
    try:
        start = target.memory.pointer(variable)
        stack = target.mapping_at(start)
        data = target.memory.read(start, min(stack.end - start, _MAX_SIZE)) if stack else b""
    except TargetError as error:
        dropped(error)
        return []
    return [path_text(string) for string in data.split(b"\0") if string]
