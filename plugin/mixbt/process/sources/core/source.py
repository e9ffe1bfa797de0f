"""A core file or a minidump as a source. Only its headers are read up front, so its size does not matter."""

from __future__ import annotations

import os
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import IO, TYPE_CHECKING

from mixbt.formats.elf import file as elf
from mixbt.formats.elf.file import Elf, Note, Segment
from mixbt.model.arch import PAGE
from mixbt.model.causes import SignalInfo
from mixbt.model.errors import TargetError
from mixbt.model.log import dropped
from mixbt.model.threads import Thread
from mixbt.process.identity import lacks_code
from mixbt.process.image import link_base
from mixbt.process.maps import VDSO, find_mapping, is_file, without_overlaps
from mixbt.process.source import AbsentMemoryError, Mapping, ObjectFile
from mixbt.process.sources.core.notes import AT_ENTRY, AT_SYSINFO_EHDR, CoreNotes
from mixbt.process.sources.registers import register_set

if TYPE_CHECKING:
    from mixbt.process.sources.core.minidump import MinidumpContents

MINIDUMP_MAGIC = b"MDMP"
MAGICS = (elf.MAGIC, MINIDUMP_MAGIC)
"""How the files that can be read begin."""
MAX_SEGMENTS = 1 << 21
MAX_NOTES_SIZE = 512 << 20

_PERMISSIONS = ("", "x", "w", "wx", "r", "rx", "rw", "rwx")
_ADDRESS_SPACE = 1 << 64
_SH_INFO_OFFSET = {32: 28, 64: 44}  # in a section header


class CoreSource:
    block_size = PAGE
    live = False
    notes: CoreNotes | MinidumpContents

    def __init__(
        self,
        path: str,
        executable: str | None = None,
        roots: Sequence[str] = ("",),
        object_files: Sequence[ObjectFile] = (),
        file: IO[bytes] | None = None,
    ) -> None:
        """With `file`, the core is read from that, and `path` only names it."""
        self.path = path
        self.roots = roots
        self.loaded_files = object_files
        """A debugger may replace these, and then call Target.modules_changed."""
        self._executable = Elf.open(executable) if executable else None
        if self._executable and self._executable.header.type not in (elf.ET_EXEC, elf.ET_DYN):
            raise TargetError(f"{executable} is not a program")
        self._problems: list[str] = []
        self._mappings: list[Mapping] | None = None
        self._file = file or elf.open_regular(path)
        try:
            self._load()
        except TargetError:
            self.close()
            raise

    def close(self) -> None:
        self._file.close()

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self.close()

    def read(self, address: int, size: int) -> bytes:
        parts = []
        end = address + size
        while address < end:
            parts.append(self._read_piece(address, end))
            address += len(parts[-1])
        return b"".join(parts)

    def mappings(self) -> Sequence[Mapping]:
        if self._mappings is None:
            self._mappings = list(self._merge_mappings())
        return self._mappings

    def object_files(self) -> Sequence[ObjectFile]:
        files = list(self.loaded_files)
        if self._executable:
            files.insert(0, ObjectFile(self._executable.path))
        if files and files[0].bias is None:
            files[0] = files[0]._replace(bias=self._program_bias(files[0].path))
        return files

    def thread_ids(self) -> Sequence[int]:
        return self.notes.thread_ids()

    def thread(self, tid: int) -> Thread | None:
        return self.notes.thread(tid)

    def signal_info(self, tid: int) -> SignalInfo | None:
        return self.notes.signal_info(tid)

    def problems(self) -> Sequence[str]:
        return self._problems

    def _load(self) -> None:
        self._size = os.fstat(self._file.fileno()).st_size
        # A walk reads scattered pages: reading ahead would fetch much of a large core for nothing.
        if hasattr(os, "posix_fadvise"):
            os.posix_fadvise(self._file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
        self._is_minidump = self._pread(0, len(MINIDUMP_MAGIC)) == MINIDUMP_MAGIC
        if self._is_minidump:
            self._load_minidump()
        else:
            self._load_core()

    def _load_minidump(self) -> None:
        from mixbt.process.sources.core.minidump import MinidumpContents

        self.notes = dump = MinidumpContents(self._pread, self.path)
        self.arch, self._loads, self._mappings = dump.arch, dump.loads, dump.mappings
        self._is_selective = True
        self._starts = [load.address for load in self._loads]
        self._files = list(filter(is_file, dump.mappings))
        self._check_whole(dump.size)

    def _check_whole(self, full_size: int) -> None:
        if full_size > self._size:
            # The part of a minidump that is lost may have listed more.
            whole = f"at least {full_size:,}" if self._is_minidump else f"{full_size:,}"
            self._problems.append(f"{self.path} is truncated: it has {self._size:,} of {whole} bytes")
        if not self.thread_ids():
            raise TargetError(
                self._problems[0] if self._problems else f"{self.path} is damaged: it has no threads"
            )

    def _load_core(self) -> None:
        header = self._read_header()
        registers = register_set(header, f"the core {self.path}")
        self.arch = registers.arch
        segments = self._read_segments(header)
        loads = (segment for segment in segments if segment.type == elf.PT_LOAD and segment.memory_size)
        self._loads = sorted(loads, key=attrgetter("address"))
        self._starts = [load.address for load in self._loads]
        self.notes = notes = CoreNotes(self._read_notes(segments), registers)
        self._is_selective = notes.is_selective
        self._files = without_overlaps(notes.files)
        self._check_whole(
            max((part.offset + part.file_size for part in segments if part.file_size), default=0)
        )
        self._has_private_memory = any(
            load.file_size and self._is_private(load, load.address) for load in self._loads
        )
        if not self._has_private_memory:
            remedy = "set bit 0 of /proc/PID/coredump_filter (the default is 0x33)"
            self._problems.append(f"{self.path} holds no stacks or heap; {remedy}")
        if not self._files:
            from mixbt.process.link_map import files_from_link_map

            self._files = without_overlaps(files_from_link_map(self, self._problems.append))

    def _pread(self, offset: int, size: int) -> bytes:
        """Shorter than `size` at the end of the file."""
        if offset >= self._size:
            return b""
        try:
            size = min(size, self._size - offset)
            if hasattr(os, "pread"):
                return os.pread(self._file.fileno(), size, offset)
            self._file.seek(offset)
            return self._file.read(size)
        except OSError as error:
            raise TargetError(f"cannot read {self.path}: {error.strerror}") from None

    def _read_header(self) -> elf.Header:
        start = self._pread(0, PAGE)
        if not start.startswith(elf.MAGIC):
            from mixbt.process.sources.core.other_files import describe_other_file

            raise TargetError(describe_other_file(self.path, start))
        header = elf.parse_header(start, self.path)
        if header.type != elf.ET_CORE:
            raise TargetError(f"{self.path} is a program, library or object file, not a core")
        return header

    def _read_segments(self, header: elf.Header) -> list[Segment]:
        def read(count: int) -> list[Segment]:
            table = self._pread(header.segments_offset, min(count * header.segment_size, MAX_NOTES_SIZE))
            try:
                segments = elf.parse_segments(header, table)
            except TargetError as error:
                raise TargetError(f"{self.path} is damaged: {error}") from None
            if len(segments) < count:
                raise TargetError(f"{self.path} is truncated within its program headers")
            return segments

        count = header.segment_count
        if count == elf.PN_XNUM:
            count = self._large_segment_count(header, read(1)[0])
        if count > MAX_SEGMENTS:
            raise TargetError(f"{self.path} claims {count:,} segments; the limit is {MAX_SEGMENTS:,}")
        return read(count)

    def _large_segment_count(self, header: elf.Header, first: Segment) -> int:
        """The number of segments, where the ELF header has no room for it.

        It is in section header 0, which the kernel writes last. The notes follow the program headers.
        """
        field = self._pread(header.sections_offset + _SH_INFO_OFFSET[header.bits], 4)
        if len(field) == 4:
            return int.from_bytes(field, "little")
        return max(0, first.offset - header.segments_offset) // header.segment_size

    def _read_notes(self, segments: Sequence[Segment]) -> Iterator[Note]:
        allowance = min(MAX_NOTES_SIZE, self._size)
        for segment in segments:
            if segment.type == elf.PT_NOTE:
                data = self._pread(segment.offset, min(segment.file_size, allowance))
                allowance -= len(data)
                yield from elf.parse_notes(data, "<")

    def _is_private(self, load: Segment, address: int) -> bool:
        return bool(load.flags & elf.PF_W) and find_mapping(self._files, address) is None

    def _read_piece(self, address: int, end: int) -> bytes:
        """At least one byte."""
        index = bisect_right(self._starts, address)
        load = self._loads[index - 1] if index else None
        if load is None or address >= load.address + load.memory_size:
            following = self._starts[index] if index < len(self._starts) else _ADDRESS_SPACE
            raise AbsentMemoryError(
                address, following, left_out=self._is_selective, in_minidump=self._is_minidump
            )
        inside = address - load.address
        size = min(end - address, load.memory_size - inside)
        if inside < load.file_size:
            if data := self._pread(load.offset + inside, min(size, load.file_size - inside)):
                return data
            raise AbsentMemoryError(address, address + size, cut_off=True)
        blank = self._has_private_memory and self._is_private(load, address)
        raise AbsentMemoryError(address, address + size, blank=blank)

    def _merge_mappings(self) -> Iterator[Mapping]:
        """The listed files, with their segments' permissions, and the segments that lie outside any file."""
        vdso = self.notes.auxv.get(AT_SYSINFO_EHDR)
        files = iter(self._files)
        file = next(files, None)
        done = 0
        for load in self._loads:
            end = load.address + load.memory_size
            permissions = _PERMISSIONS[load.flags & 7]
            while file and file.start < end:
                if (start := max(done, load.address)) < file.start:
                    yield Mapping(start, file.start, permissions)
                yield file._replace(permissions=permissions) if file.end > load.address else file
                done = file.end
                file = next(files, None)
            if (start := max(done, load.address)) < end:
                yield Mapping(start, end, permissions, VDSO if start == vdso else "")
                done = end
        if file:
            yield file
        yield from files

    def _program_bias(self, path: str) -> int | None:
        """Where the target has its program, if the file claims to be it."""
        try:
            file = Elf.open(path)
        except TargetError as error:
            dropped(error)
            return None
        entry = find_mapping(self._files, self.notes.auxv.get(AT_ENTRY, 0))
        may_be_library = self._executable is None and file.segment(elf.PT_INTERP) is None
        is_placed = file.header.type == elf.ET_EXEC and not file.build_id
        if entry is None or may_be_library or is_placed or not file.loads or lacks_code(file):
            return None
        starts = [each.start for each in self._files if each.path == entry.path and each.start <= entry.start]
        return starts[0] - link_base(file.loads)
