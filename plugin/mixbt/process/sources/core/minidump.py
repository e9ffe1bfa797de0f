"""What a minidump holds, in the terms of a core: segments, mappings, threads and the auxiliary vector."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator

from mixbt.formats.elf.file import PT_LOAD, Segment
from mixbt.formats.minidump import LINUX_AUXV, LINUX_COMMAND, LINUX_MAPS, LINUX_STATUS, MemoryRange, Minidump
from mixbt.formats.siginfo import signal_info
from mixbt.model.causes import SignalInfo
from mixbt.model.frames import MachineFrame
from mixbt.model.signals import code_name
from mixbt.model.threads import Thread
from mixbt.process.maps import VDSO, decode_path, parse_maps, without_overlaps
from mixbt.process.source import Mapping
from mixbt.process.sources.core.notes import SIGSTOP, parse_auxv

_SIGNALS = range(1, 65)
_VDSO_NAMES = (VDSO, "linux-gate.so", "linux-vdso.so")


class MinidumpContents:
    def __init__(self, read: Callable[[int, int], bytes], name: str) -> None:
        dump = Minidump(read, name)
        self.arch = dump.arch
        # A last line that is cut short would name another file.
        listed = parse_maps(dump.stream(LINUX_MAPS).rpartition(b"\n")[0])
        unreadable = {mapping.start for mapping in listed if mapping.path.startswith("[vvar")}
        self.loads = list(_segments(dump.memory(unreadable)))
        self.size = max([dump.size, *(load.offset + load.file_size for load in self.loads)])
        """Of the file, if it is whole."""
        self.auxv = parse_auxv(dump.stream(LINUX_AUXV), dump.arch)
        self.command = decode_path(dump.stream(LINUX_COMMAND).replace(b"\0", b" ").strip())
        self.mappings = _mappings(dump, listed, self.loads)
        self._contexts = dump.contexts()
        self._names = {**_main_thread_name(dump.stream(LINUX_STATUS)), **dump.thread_names()}
        self._faults = dump.faults()
        self._signals = {
            tid: signal for tid, signal in dump.signals().items() if signal in _SIGNALS and signal != SIGSTOP
        }

    def thread_ids(self) -> list[int]:
        return sorted(self._contexts, key=lambda tid: tid not in self._signals)

    def signal_info(self, tid: int) -> SignalInfo | None:
        number, (code, address) = self._signals.get(tid, 0), self._faults.get(tid, (0, 0))
        return signal_info(number, code, address, 0) if code and code_name(number, code) else None

    def thread(self, tid: int) -> Thread | None:
        if tid not in self._contexts:
            return None
        pc, registers, thread_pointer = self._contexts[tid]
        top = MachineFrame(pc, registers[self.arch.sp], dict(registers), interrupted=True)
        return Thread(tid, top, self._names.get(tid) or None, self._signals.get(tid, 0), thread_pointer)


def _main_thread_name(status: bytes) -> dict[int, str]:
    found = re.search(rb"\AName:\t([^\n]*)\n.*?^Pid:\t(\d{1,10})$", status, re.MULTILINE | re.DOTALL)
    return {int(found[2]): found[1].decode(errors="replace")} if found else {}


def _segments(ranges: Iterable[MemoryRange]) -> Iterator[Segment]:
    """Sorted, and cut so that they do not overlap."""
    done = 0
    for address, size, offset in sorted(ranges):
        skipped = max(0, done - address)
        if skipped < size:
            yield Segment(PT_LOAD, 0, offset + skipped, address + skipped, size - skipped, size - skipped)
            done = address + size


def _mappings(dump: Minidump, listed: list[Mapping], loads: list[Segment]) -> list[Mapping]:
    """The process's own list if the dump has it; otherwise the modules, and the memory outside them."""
    modules = dump.modules()
    build_ids = {module.base: module.build_id for module in modules}
    if listed:
        return [mapping._replace(build_id=build_ids.get(mapping.start)) for mapping in listed]
    outlines = without_overlaps(
        Mapping(base, base + size, None, VDSO if path.startswith(_VDSO_NAMES) else path, 0, build_id, True)
        for path, base, size, build_id in modules
    )
    return sorted([*outlines, *_outside(loads, outlines)], key=lambda mapping: mapping.start)


def _outside(loads: list[Segment], outlines: list[Mapping]) -> Iterator[Mapping]:
    """The parts of the dumped memory that lie in no module. Both lists are sorted."""
    index = 0
    for load in loads:
        start, end = load.address, load.address + load.memory_size
        while start < end:
            while index < len(outlines) and outlines[index].end <= start:
                index += 1
            following = outlines[index] if index < len(outlines) else Mapping(end, end, None)
            if start < following.start:
                yield Mapping(start, min(end, following.start), None)
            start = following.end
