"""The LLDB that the plugin runs in: what its API offers, and how to talk to it."""

from __future__ import annotations

import os
import re

import lldb

HAS_PROVIDERS = hasattr(lldb.SBTarget, "RegisterScriptedFrameProvider")

IS_COMMAND_LINE = bool(re.fullmatch(r"lldb[-.\d]*(exe)?", lldb.SBHostOS.GetProgramFileSpec().basename or ""))
"""Otherwise an editor or a script drives LLDB, and asks for frames without running any command."""

OWN_MODULE = "managed"
"""The name of every file that the plugin generates."""


def run(debugger: lldb.SBDebugger, command: str) -> str | None:
    """What a command prints; None if it fails."""
    result = lldb.SBCommandReturnObject()
    debugger.GetCommandInterpreter().HandleCommand(command, result)
    return (result.GetOutput() or "") if result.Succeeded() else None


def write(file: lldb.SBFile, text: str) -> None:
    """For the hooks on LLDB's own commands, which are given no result to write to."""
    file.Write(text.encode(errors="backslashreplace"))
    file.Flush()


def is_stopped(process: lldb.SBProcess) -> bool:
    return process.GetState() in (lldb.eStateStopped, lldb.eStateCrashed)


def core_path(process: lldb.SBProcess) -> str | None:
    if process.GetPluginName() != "elf-core":
        return None
    return process.GetCoreFile().fullpath if hasattr(process, "GetCoreFile") else _mapped_core(process)


def _mapped_core(process: lldb.SBProcess) -> str | None:
    """An older LLDB does not say which core it has open, but it has the file mapped."""
    from mixbt.model.errors import TargetError
    from mixbt.process.maps import is_file, parse_maps
    from mixbt.process.sources.core.source import CoreSource

    if not os.path.exists("/proc/self/maps"):
        return None
    with open("/proc/self/maps", "rb") as maps:
        paths = {mapping.path for mapping in parse_maps(maps.read()) if is_file(mapping)}
    tids = {thread.GetThreadID() for thread in process}
    for path in paths:
        try:
            if set(CoreSource(path).thread_ids()) == tids:
                return path
        except TargetError:
            continue
    return None


def is_local(process: lldb.SBProcess) -> bool:
    """Whether this very LLDB traces the process, through a server that it started."""
    return _status(_status(process.GetProcessID(), "TracerPid"), "PPid") == os.getpid()


def _status(pid: int, field: str) -> int:
    try:
        with open(f"/proc/{pid}/status", "rb") as status:
            found = re.search(rb"^%s:\s*(\d+)" % field.encode(), status.read(), re.MULTILINE)
    except OSError:
        return 0
    return int(found[1]) if found else 0
