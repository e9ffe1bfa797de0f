"""The notes of a Linux core: threads, mapped files and the auxiliary vector."""

from __future__ import annotations

from collections.abc import Iterable
from struct import Struct

from mixbt.formats.elf.file import Note
from mixbt.formats.siginfo import parse_siginfo
from mixbt.model.arch import Arch
from mixbt.model.causes import SignalInfo
from mixbt.model.threads import Thread
from mixbt.process.maps import decode_path
from mixbt.process.source import Mapping
from mixbt.process.sources.registers import NT_ARM_TLS, NT_PRSTATUS, RegisterSet, pointers

# Linux's include/uapi/linux/elf.h and auxvec.h
NT_PRPSINFO, NT_AUXV, NT_FILE, NT_SIGINFO = 3, 6, 0x46494C45, 0x53494749
NT_ARM_SVE, NT_ARM_PAC_MASK = 0x405, 0x406
AT_BASE, AT_ENTRY, AT_EXECFN, AT_SYSINFO_EHDR = 7, 9, 31, 33
SIGSTOP = 19

# struct elf_prstatus up to pr_reg, and elf_prpsinfo, in Linux's include/linux/elfcore.h, by pointer size
_STATUS = {8: Struct("<12xH18xi76x"), 4: Struct("<12xH10xi44x")}
_PROCESS = {8: Struct("<24xi12x16s80s"), 4: Struct("<12xi12x16s80s")}
# The one field that is used of each, as in Linux's arch/arm64/include/uapi/asm/ptrace.h
_THREAD_FIELDS = {
    NT_ARM_TLS: Struct("<Q"),
    NT_ARM_SVE: Struct("<8xH"),  # user_sve_header.vl
    NT_ARM_PAC_MASK: Struct("<8xQ"),  # user_pac_mask.insn_mask
}


class CoreNotes:
    """Notes that are too short for their type are ignored. Registers are decoded when they are asked for."""

    def __init__(self, notes: Iterable[Note], registers: RegisterSet) -> None:
        self.pid: int | None = None
        self.name: str | None = None
        self.command = ""
        self.auxv: dict[int, int] = {}
        self.files: list[Mapping] = []
        self.signal = 0
        self.signalled: int | None = None
        self.is_selective = False
        """Whether its dumper may have left out memory that the program wrote, as createdump does."""
        self._registers = registers
        self._status = _STATUS[registers.arch.pointer_size]
        self._process = _PROCESS[registers.arch.pointer_size]
        self._statuses: dict[int, bytes] = {}
        self._thread_fields: dict[tuple[int, int], int] = {}
        self._last_tid = 0
        self._signal_infos: dict[int, bytes] = {}
        for note in notes:
            if note.owner == b"CORE":
                self._add(note.type, note.data)
            elif note.owner == b"LINUX" and note.type in _THREAD_FIELDS:
                field = _THREAD_FIELDS[note.type]
                if len(note.data) >= field.size:
                    self._thread_fields[self._last_tid, note.type] = field.unpack_from(note.data)[0]

    def thread_ids(self) -> list[int]:
        return sorted(self._statuses, key=lambda tid: tid != self.signalled)

    def thread(self, tid: int) -> Thread | None:
        if tid not in self._statuses:
            return None
        top, thread_pointer = self._registers.decode(self._statuses[tid], self._status.size)
        # A core records the name of the main thread alone.
        name = self.name if tid == self.pid else None
        signal = self.signal if tid == self.signalled else 0
        fields = self._thread_fields
        return Thread(
            tid,
            top,
            name,
            signal,
            thread_pointer or fields.get((tid, NT_ARM_TLS)),
            vector_size=fields.get((tid, NT_ARM_SVE), 0),
            signature_bits=fields.get((tid, NT_ARM_PAC_MASK), 0),
        )

    def signal_info(self, tid: int) -> SignalInfo | None:
        """The kernel's note follows its thread, and gcore writes one for each. createdump's comes first."""
        data = self._signal_infos.get(tid) or self._signal_infos.get(0, b"")
        return parse_siginfo(data, self._registers.arch.pointer_size)

    def _add(self, kind: int, data: bytes) -> None:
        if kind == NT_PRSTATUS and len(data) >= self._status.size + self._registers.layout.size:
            signal, self._last_tid = self._status.unpack_from(data)
            self._statuses.setdefault(self._last_tid, data)
            # The kernel and gcore put the signalled thread first and copy its signal to all the others.
            # createdump marks that thread alone, wherever it is. SIGSTOP is the dumper's own doing.
            if self.signalled is None and signal not in (0, SIGSTOP):
                self.signal, self.signalled = signal, self._last_tid
        elif kind == NT_PRPSINFO and len(data) >= self._process.size:
            self.pid, name, command = self._process.unpack_from(data)
            self.name = name.partition(b"\0")[0].decode(errors="replace") or None
            self.command = decode_path(command.partition(b"\0")[0])
        elif kind == NT_SIGINFO:
            self._signal_infos.setdefault(self._last_tid, data)
        elif kind == NT_AUXV:
            self.auxv = parse_auxv(data, self._registers.arch)
        elif kind == NT_FILE:
            # Only createdump lists the files before the first thread.
            self.is_selective = not self._statuses
            self.files = _parse_files(data, self._registers.arch)


def parse_auxv(data: bytes, arch: Arch) -> dict[int, int]:
    pair = pointers(arch, 2)
    return dict(pair.iter_unpack(data[: len(data) - len(data) % pair.size]))


def _parse_files(data: bytes, arch: Arch) -> list[Mapping]:
    """See fill_files_note in Linux's fs/binfmt_elf.c."""
    head, file_range = pointers(arch, 2), pointers(arch, 3)
    if len(data) < head.size:
        return []
    count, page_size = head.unpack_from(data)
    names = head.size + count * file_range.size
    if names > len(data):
        return []
    ranges = file_range.iter_unpack(data[head.size : names])
    paths = data[names:].split(b"\0", count)
    decoded = {path: decode_path(path) for path in set(paths)}
    return [
        Mapping(start, end, None, decoded[path], page * page_size)
        for (start, end, page), path in zip(ranges, paths)
    ]
