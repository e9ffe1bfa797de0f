"""Lists a target's mapped files cheaply, one on a line, for `RuntimeSigns.listed_in`."""

from __future__ import annotations

import os


def core_listing(path: str) -> str:
    """The listing of a core file; empty if it cannot be read."""
    from mixbt.model.errors import TargetError
    from mixbt.model.log import dropped
    from mixbt.process.sources.core.source import CoreSource

    try:
        return "".join(f"{mapping.path}\n" for mapping in CoreSource(path).mappings())
    except TargetError as error:
        dropped(error)
        return ""


def process_file(pid: int, name: str) -> str | None:
    """A file of /proc/PID, such as `maps`; None if it cannot be read."""
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return None
