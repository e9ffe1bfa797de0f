"""The LLDB that the plugin runs in: what its API offers, and how to talk to it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import lldb

HAS_PROVIDERS = hasattr(lldb.SBTarget, "RegisterScriptedFrameProvider")

IS_COMMAND_LINE = bool(re.fullmatch(r"lldb[-.\d]*(exe)?", lldb.SBHostOS.GetProgramFileSpec().basename or ""))
"""Otherwise an editor or a script drives LLDB, and asks for frames without running any command."""

EXPRESSIONS = ("dwim-print", "expression")
"""The commands behind `p`, `call` and their like."""

OWN_MODULE = "managed"
"""The name of every file that the plugin generates."""


def execute(debugger: lldb.SBDebugger, command: str) -> lldb.SBCommandReturnObject:
    result = lldb.SBCommandReturnObject()
    debugger.GetCommandInterpreter().HandleCommand(command, result)
    return result


def execute_in(frame: lldb.SBFrame, command: str) -> lldb.SBCommandReturnObject:
    """Otherwise a nested command gets the frame of the outer one, which LLDB may have dropped since."""
    result = lldb.SBCommandReturnObject()
    interpreter = frame.GetThread().GetProcess().GetTarget().GetDebugger().GetCommandInterpreter()
    interpreter.HandleCommand(command, lldb.SBExecutionContext(frame), result)
    return result


def run(debugger: lldb.SBDebugger, command: str) -> str | None:
    """What a command prints; None if it fails."""
    result = execute(debugger, command)
    return (result.GetOutput() or "") if result.Succeeded() else None


def write(file: lldb.SBFile, text: str) -> None:
    """Writes text for the hooks on LLDB's own commands, which are given no result to write to."""
    if text:
        file.Write(text.encode(errors="backslashreplace"))
        file.Flush()


@contextmanager
def selecting(thread: lldb.SBThread) -> Iterator[None]:
    """Selects a thread for a while. In a hook or a breakpoint's commands, LLDB has not yet selected it."""
    process = thread.GetProcess()
    before = process.GetSelectedThread()
    if not thread.IsValid() or thread == before:
        yield
        return
    process.SetSelectedThread(thread)
    try:
        yield
    finally:
        process.SetSelectedThread(before)


def is_stopped(process: lldb.SBProcess) -> bool:
    return process.GetState() in (lldb.eStateStopped, lldb.eStateCrashed)


def stop_of(process: lldb.SBProcess) -> tuple[int, int]:
    """Tells a stop from all others. A function call leaves it as it is."""
    return process.GetUniqueID(), process.GetStopID()


def is_in_generated_code(thread: lldb.SBThread) -> bool:
    return is_generated(thread.GetFrameAtIndex(0))


def is_generated(frame: lldb.SBFrame) -> bool:
    return frame.GetModule().GetFileSpec().GetFilename() in (None, OWN_MODULE)


def core_path(process: lldb.SBProcess) -> str | None:
    if process.GetPluginName() not in ("elf-core", "minidump"):
        return None
    return process.GetCoreFile().fullpath if hasattr(process, "GetCoreFile") else _mapped_core(process)


def _mapped_core(process: lldb.SBProcess) -> str | None:
    """An older LLDB does not say which core it has open, but it has the file mapped."""
    from mixbt.model.errors import TargetError
    from mixbt.model.log import dropped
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
        except TargetError as error:
            dropped(error)
            continue
    return None


def is_local(process: lldb.SBProcess) -> bool:
    """Whether this very LLDB traces the process, through a server that it started."""
    return _status(_status(process.GetProcessID(), "TracerPid"), "PPid") == os.getpid()


def process_status(process: lldb.SBProcess, tid: int | None = None) -> str:
    """The text of /proc/PID/status, or of a thread's, on the target. It is empty if it cannot be read."""
    pid = tid or process.GetProcessID()
    if is_local(process):
        return _local_status(pid)

    def request(packet: str) -> str:
        return ask_server(process, f"vFile:{packet}", "F")

    path = f"/proc/{pid}/status"
    descriptor = request(f"open:{path.encode().hex()},0,0").strip()
    if not descriptor.isalnum():
        return ""
    status = request(f"pread:{descriptor},2000,0").partition(";")[2]
    request(f"close:{descriptor}")
    return status


@contextmanager
def current_in_server(thread: lldb.SBThread) -> Iterator[None]:
    """Makes the debug server answer for this thread. LLDB asks for a siginfo without naming one."""
    process = thread.GetProcess()
    before = ask_server(process, "qC", "QC").strip()
    if not before or before.rpartition(".")[2].lstrip("0") == f"{thread.GetThreadID():x}":
        yield
        return
    ask_server(process, f"Hg{thread.GetThreadID():x}", "OK")
    try:
        yield
    finally:
        ask_server(process, f"Hg{before}", "OK")


def spare_other_signals(thread: lldb.SBThread) -> None:
    """Keeps an expression in `thread` from spoiling the signals that other threads are about to take.

    To allocate memory, lldb-server makes a system call in its current thread, which is the last that had an
    event. That thread loses the details of its signal, and a runtime then takes a null check for a crash.
    """
    process = thread.GetProcess()
    signalled = {each.GetThreadID() for each in process if each.GetStopReason() == lldb.eStopReasonSignal}
    if not signalled - {thread.GetThreadID()}:
        return
    tids = [each.GetThreadID() for each in (thread, *process) if each.GetThreadID() not in signalled]
    # A SIGSTOP that is still on its way to a thread would come before the system call, which then fails.
    quiet = (tid for tid in tids if re.search(r"^SigPnd:\s*0+$", process_status(process, tid), re.MULTILINE))
    if tids:
        ask_server(process, f"Hg{next(quiet, tids[0]):x}", "OK")


def server_allocates(process: lldb.SBProcess) -> bool:
    """Whether the debug server allocates memory itself, which this tries. Otherwise LLDB calls `mmap`."""
    return re.match(r"[0-9a-f]{4}", ask_server(process, "_M1,r", "")) is not None


def ask_server(process: lldb.SBProcess, packet: str, prefix: str) -> str:
    """What follows `prefix` in the debug server's reply. It is empty for another reply, or with no server."""
    result = lldb.SBCommandReturnObject()
    interpreter = process.GetTarget().GetDebugger().GetCommandInterpreter()
    interpreter.HandleCommand(
        f"process plugin packet send {packet}", lldb.SBExecutionContext(process), result
    )
    output: str = result.GetOutput() or ""
    return output.partition(f"response: {prefix}")[2]


def _status(pid: int, field: str) -> int:
    found = re.search(rf"^{field}:\s*(\d+)", _local_status(pid), re.MULTILINE)
    return int(found[1]) if found else 0


def _local_status(pid: int) -> str:
    try:
        with open(f"/proc/{pid}/status", encoding="utf-8", errors="replace") as status:
            return status.read()
    except OSError:
        return ""
