"""LLDB's process as a source of memory, mappings and threads."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING

import lldb

from mixbt.adapters.common.signal_policy import Signal
from mixbt.adapters.lldb import host, settings
from mixbt.formats.siginfo import signal_info
from mixbt.model.arch import AARCH64, ARM, ARM_CPSR, PAGE, SUPPORTED, X86_64, Arch
from mixbt.model.causes import SignalInfo
from mixbt.model.errors import TargetError, UnreadableMemoryError
from mixbt.model.frames import MachineFrame
from mixbt.model.threads import Thread
from mixbt.process.source import REMOTE_BLOCK, Mapping, ObjectFile
from mixbt.process.sources.core.source import CoreSource
from mixbt.process.sources.registers import REGISTER_SETS

if TYPE_CHECKING:
    from mixbt.adapters.lldb.local import LocalProcess

_ARCHITECTURES = {"x86_64": X86_64, "aarch64": AARCH64, "arm64": AARCH64}
_THREAD_POINTERS = {X86_64.name: "fs_base", AARCH64.name: "tpidr", ARM.name: "tpidruro"}
_OTHER_NAMES = {"x29": "fp", "x30": "lr"}


def check_interrupt(debugger: lldb.SBDebugger) -> None:
    """At Ctrl-C, LLDB only sets a flag."""
    if debugger.GetCommandInterpreter().WasInterrupted():
        raise KeyboardInterrupt


def source_for(process: lldb.SBProcess) -> Core | Process:
    """A core is read directly: LLDB fills what it lacks with zeroes, or from the wrong file."""
    path = host.core_path(process)
    return Core(process, path) if path else Process(process)


class Core(CoreSource):
    def __init__(self, process: lldb.SBProcess, path: str) -> None:
        self._target = process.GetTarget()
        self._debugger = self._target.GetDebugger()
        super().__init__(path, None, settings.roots(self._debugger), _object_files(self._target))

    def read(self, address: int, size: int) -> bytes:
        check_interrupt(self._debugger)
        return super().read(address, size)

    def modules_changed(self) -> None:
        self.loaded_files = _object_files(self._target)

    def resumed(self) -> None:
        """A core never does."""


class Process:
    """A live process as a source, or a core whose file cannot be found."""

    live = True

    def __init__(self, process: lldb.SBProcess) -> None:
        self._process = process
        self._debugger = process.GetTarget().GetDebugger()
        self._local = _local_process(process)
        self._threads: dict[int, Thread] = {}
        self.arch = _architecture(process.GetTarget())
        self.block_size = PAGE if self._local else REMOTE_BLOCK
        roots = settings.roots(self._debugger)
        self.roots: Sequence[str] = (*roots[:-1], *self._local.roots) if self._local else roots

    def read(self, address: int, size: int) -> bytes:
        check_interrupt(self._debugger)
        data = self._local.read(address, size) if self._local else None
        if data is None:
            data = self._process.ReadMemory(address, size, lldb.SBError()) if size else b""
        if data is None or len(data) != size:
            raise UnreadableMemoryError(address)
        return data

    def mappings(self) -> Sequence[Mapping]:
        return self._local.mappings() if self._local else memory_regions(self._process)

    def object_files(self) -> Sequence[ObjectFile]:
        return _object_files(self._process.GetTarget())

    def thread_ids(self) -> Sequence[int]:
        selected = self._process.GetSelectedThread().GetThreadID()
        return sorted((thread.GetThreadID() for thread in self._process), key=lambda tid: tid != selected)

    def thread(self, tid: int) -> Thread | None:
        if tid not in self._threads:
            thread = self._process.GetThreadByID(tid)
            if not thread.IsValid():
                return None
            quick = read_thread_at_once(thread) if self._local and self.arch is X86_64 else None
            self._threads[tid] = quick or read_thread(thread, self.arch)
        return self._threads[tid]

    def signal_info(self, tid: int) -> SignalInfo | None:
        thread = self._process.GetThreadByID(tid)
        if thread.GetStopReason() != lldb.eStopReasonSignal:
            return None
        return signal_info(*stop_signal(thread, thread.GetStopReasonDataAtIndex(0)))

    def problems(self) -> Sequence[str]:
        return ()

    def modules_changed(self) -> None:
        """Does nothing, since the modules are listed anew each time."""

    def resumed(self) -> None:
        self._threads.clear()
        if self._local and self._local.pid != self._process.GetProcessID():
            # LLDB has followed a fork.
            self._local = _local_process(self._process)
        if self._local:
            self._local.resumed()


def _local_process(process: lldb.SBProcess) -> LocalProcess | None:
    if not host.is_local(process):
        return None
    # Only Linux can import it.
    from mixbt.adapters.lldb.local import LocalProcess

    return LocalProcess(process.GetProcessID())


def stop_signal(thread: lldb.SBThread, number: int) -> Signal:
    """The signal of a thread that has been stopped by one."""
    with host.current_in_server(thread):
        info = thread.GetSiginfo()

    def member(*path: str) -> lldb.SBValue:
        """LLDB 18 follows no expression path in this value."""
        return reduce(lldb.SBValue.GetChildMemberWithName, path, info)

    return Signal(
        number,
        member("si_code").GetValueAsSigned(),
        member("_sifields", "_sigfault", "si_addr").GetValueAsUnsigned(),
        member("_sifields", "_kill", "si_pid").GetValueAsSigned(),
    )


def read_thread(thread: lldb.SBThread, arch: Arch) -> Thread:
    frame, error = thread.GetFrameAtIndex(0), lldb.SBError()

    def register(name: str) -> int | None:
        value: int = frame.FindRegister(_OTHER_NAMES.get(name, name)).GetValueAsUnsigned(error)
        return value if error.Success() else None

    values = {number: register(name) for number, name in enumerate(arch.register_names)}
    if arch is ARM:
        values[ARM_CPSR] = register("cpsr")
    registers = {number: value for number, value in values.items() if value is not None}
    # Not the frame's own pc: that of an inlined call can differ.
    pc = register("pc")
    if pc is None or arch.sp not in registers:
        raise TargetError(f"the registers of thread {thread.GetThreadID()} cannot be read")
    top = MachineFrame(pc, registers[arch.sp], registers, True)
    pointer = register(_THREAD_POINTERS[arch.name])
    return Thread(thread.GetThreadID(), top, thread.GetName(), thread_pointer=pointer)


def read_thread_at_once(thread: lldb.SBThread) -> Thread | None:
    """With one request. On x86-64, lldb-server's reply begins with the kernel's set of registers."""
    registers, tid = REGISTER_SETS["EM_X86_64"], thread.GetThreadID()
    reply = host.ask_server(thread.GetProcess(), f"g;thread:{tid:x};", "")
    digits = re.match(f"[0-9a-f]{{{2 * registers.layout.size}}}", reply)
    if digits is None:
        return None
    top, pointer = registers.decode(bytes.fromhex(digits[0]))
    frame = thread.GetFrameAtIndex(0)
    if (top.pc, top.sp) != (frame.GetPC(), frame.GetSP()):
        return None
    return Thread(tid, top, thread.GetName(), thread_pointer=pointer)


def memory_regions(process: lldb.SBProcess) -> list[Mapping]:
    """A debug server gives no file offsets. They are taken to be as far apart as the addresses."""
    regions, region = process.GetMemoryRegions(), lldb.SBMemoryRegionInfo()
    mappings: list[Mapping] = []
    bases: dict[str, int] = {}
    for index in range(regions.GetSize()):
        regions.GetMemoryRegionAtIndex(index, region)
        start, path = region.GetRegionBase(), region.GetName() or ""
        permissions = "r" * region.IsReadable() + "w" * region.IsWritable() + "x" * region.IsExecutable()
        offset = start - bases.setdefault(path, start) if path else 0
        mappings.append(Mapping(start, region.GetRegionEnd(), permissions, path, offset))
    return mappings


def _architecture(target: lldb.SBTarget) -> Arch:
    name = (target.GetTriple() or "unknown").partition("-")[0]
    if re.fullmatch(r"(arm|thumb)(v\d\w*)?(?<!eb)", name):
        return ARM
    if name not in _ARCHITECTURES:
        raise TargetError(f"{name} targets are not supported: {SUPPORTED}")
    return _ARCHITECTURES[name]


def _object_files(target: lldb.SBTarget) -> list[ObjectFile]:
    files = []
    for index, module in enumerate(target.module_iter()):
        path, text = module.GetFileSpec().fullpath, module.FindSection(".text")
        address = text.GetLoadAddress(target)
        loaded = address != lldb.LLDB_INVALID_ADDRESS
        if path and os.path.isfile(path) and (loaded or index == 0):
            files.append(ObjectFile(path, address - text.GetFileAddress() if loaded else None))
    return files
