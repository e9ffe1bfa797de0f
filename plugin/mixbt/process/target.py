"""The process or core as everything above sees it, whichever front end supplies it."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate
from mmap import mmap
from typing import Any

from mixbt.formats.elf.file import PF_W, PT_GNU_RELRO, map_regular
from mixbt.model.arch import PAGE
from mixbt.model.errors import CutOffError, LeftOutError, NotInCoreError, TargetError, UnreadableMemoryError
from mixbt.model.threads import Thread
from mixbt.process.files import ended_process, is_in_inner_namespace, local_copies, own_thread_id, under_roots
from mixbt.process.maps import DELETED, find_mapping, is_file
from mixbt.process.memory import Memory
from mixbt.process.modules import MappedModule, Module, ModuleFinder
from mixbt.process.packages import Packages
from mixbt.process.source import AbsentMemoryError, Mapping, Source
from mixbt.process.symbol_store import SymbolStore

MAX_PROBLEMS = 100


class Target:
    def __init__(
        self,
        source: Source,
        download: Callable[[str], bytes | mmap | None] | None = None,
        *,
        symbols: SymbolStore | None = None,
    ) -> None:
        """`download` gets a file from a remote target, if it can."""
        self.source = source
        self.arch = source.arch
        self.live = source.live
        self.symbols = symbols or SymbolStore()
        self._stop_caches: list[dict[Any, Any]] = []
        self._on_resume: list[Callable[[], None]] = []
        self.memory = Memory(
            self._reader(),
            source.block_size,
            tagged=self.arch.marks_pointers,
            pointer_size=self.arch.pointer_size,
        )
        # Modules are told from what the target itself holds, never from their files.
        held = Memory(source.read, source.block_size)
        self._stop_caches += [self.memory.blocks, held.blocks]
        self._memory_caches = tuple(self._stop_caches)
        self._finder = ModuleFinder(
            source, held.read if source.live else source.read, self.report, self.symbols
        )
        self._packages = Packages(source.roots, self._finder.read)
        self._download = download
        self._problems: dict[str, None] = {}
        self._known_cause = ""
        # For one stop:
        self._own_ids: dict[int, int] = self.stop_cache()
        self._has_own_ids: bool | None = None
        self._mappings: Sequence[Mapping] | None = None
        self._deleted: dict[str, Mapping] | None = None
        # Until a library is loaded or unloaded:
        self._modules: list[Module] | None = None
        self._by_start: list[Module] = []
        self._starts: list[int] = []
        self._reach: list[int] = []
        # For the process:
        self._mapped_files: dict[str, bytes | mmap | None] = {}

    @property
    def mappings(self) -> Sequence[Mapping]:
        if self._mappings is None:
            self._mappings = self._packages.with_libraries(self.source.mappings())
        return self._mappings

    def mapping_at(self, address: int) -> Mapping | None:
        return find_mapping(self.mappings, address & self.memory.address_mask)

    @cached_property
    def code_address_mask(self) -> int:
        """Clears a pointer-authentication signature, where a core or else the architecture puts it."""
        ids = self.thread_ids() if self.arch.marks_pointers and not self.live else ()
        thread = self.thread(ids[0]) if ids else None
        if thread is None or not thread.signature_bits:
            return self.arch.code_address_mask
        return (thread.signature_bits & -thread.signature_bits) - 1

    def without_signature(self, address: int) -> int:
        """An address, less any signature. A signature takes all bits above the address space."""
        if self.arch.marks_pointers and self.mappings:
            address &= (1 << (self.mappings[-1].end - 1).bit_length()) - 1
        return address & self.code_address_mask

    @property
    def modules(self) -> Sequence[Module]:
        """The program first."""
        return self._find_modules() if self._modules is None else self._modules

    @property
    def program(self) -> Module | None:
        return next(iter(self.modules), None)

    def module_at(self, address: int) -> Module | None:
        """The module at an address. Of modules that overlap, the one that has a file."""
        found = self._modules_at(address)
        if len(found) > 1:
            return next((module for module in found if module.file), found[0])
        return found[0] if found else None

    def module_named(self, name: str) -> Module | None:
        return next((module for module in self.modules if module.name == name), None)

    def exported(self, name: str, module: Module | None = None) -> int | None:
        for candidate in self.modules if module is None else (module,):
            if (address := candidate.exported(name)) is not None:
                return address
        return None

    def thread_ids(self) -> Sequence[int]:
        return self.source.thread_ids()

    def thread(self, tid: int) -> Thread | None:
        return self.source.thread(tid)

    def own_id(self, tid: int) -> int:
        """The id that a thread knows itself by, in its own PID namespace. Known for a local process only."""
        if self._has_own_ids is None:
            self._has_own_ids = is_in_inner_namespace(self.source.roots)
        if not self._has_own_ids:
            return tid
        if tid not in self._own_ids:
            self._own_ids[tid] = own_thread_id(self.source.roots, tid)
        return self._own_ids[tid]

    def find_file(self, path: str) -> str | None:
        """The regular file that the target knows as `path`; never a deleted one's successor."""
        if self._deleted is None:
            self._deleted = {each.path: each for each in self.mappings if each.path.endswith(DELETED)}
        deleted = self._deleted.get(path.removesuffix(DELETED) + DELETED)
        roots = self.source.roots
        return next(local_copies(roots, deleted) if deleted else under_roots(roots, path), None)

    def map_file(self, path: str) -> bytes | mmap | None:
        if self._mapped_files.get(path) is None:
            local = self.find_file(path)
            self._mapped_files[path] = (
                self._download(path) if self._download and local is None else self._map_local(local)
            )
        return self._mapped_files[path]

    def report(self, problem: str) -> None:
        """One line: what is missing; the remedy."""
        if problem in self._problems:
            return
        if len(self._problems) >= MAX_PROBLEMS:
            self._problems[f"only the first {MAX_PROBLEMS} warnings are shown"] = None
        else:
            # With the process, its memory and the way to its files are gone, and nothing else is amiss.
            self._problems[self.ending() or problem] = None

    @property
    def problem_count(self) -> int:
        return len(self._problems)

    def problems(self) -> list[str]:
        if ending := self.ending():
            self._problems[ending] = None
        stored = list(self.symbols.problems)[:MAX_PROBLEMS]
        return [_one_line(problem) for problem in (*self.source.problems(), *self._problems, *stored)]

    def ending(self) -> str | None:
        """One line, if the target is a process on this machine that has ended under us."""
        pid = ended_process(self.source.roots) if self.live else None
        return None if pid is None else f"process {pid} ended while it was being read"

    def why_absent(self, advice: str) -> str:
        """The end of a message on memory that a core lacks: the advice, unless a read has met the cause."""
        return self._known_cause or advice

    def stop_cache(self) -> dict[Any, Any]:
        """A new dict that is emptied whenever the target resumes."""
        self._stop_caches.append({})
        return self._stop_caches[-1]

    def on_resume(self, forget: Callable[[], None]) -> None:
        """Has `forget` called whenever the target resumes."""
        self._on_resume.append(forget)

    def resumed(self) -> None:
        self._mappings = self._deleted = self._has_own_ids = None
        for forget in self._on_resume:
            forget()
        for cache in self._stop_caches:
            if cache:
                cache.clear()

    def modules_changed(self) -> None:
        self._modules = self._mappings = self._deleted = None
        for cache in self._memory_caches:
            cache.clear()

    def _reader(self) -> Callable[[int, int], bytes]:
        if not self.live:
            return self._read_with_files
        if self.source.block_size == PAGE:
            return self.source.read
        from mixbt.process.slow_link import SlowLink

        return SlowLink(self.source, self.stop_cache, self.module_at).read

    def _find_modules(self) -> list[Module]:
        self._modules = self._finder.find(self.mappings)
        self._by_start = sorted(self._modules, key=lambda module: module.start)
        self._starts = [module.start for module in self._by_start]
        self._reach = list(accumulate((module.end for module in self._by_start), max))
        return self._modules

    def _modules_at(self, address: int) -> list[Module]:
        if self._modules is None:
            self._find_modules()
        found = []
        index = bisect_right(self._starts, address) - 1
        while index >= 0 and address < self._reach[index]:
            if self._by_start[index].covers(address):
                found.append(self._by_start[index])
            index -= 1
        return found

    def _map_local(self, local: str | None) -> bytes | mmap | None:
        try:
            return None if local is None else map_regular(local)
        except TargetError as error:
            self.report(f"{error}; run as a user who can read it")
            return None

    def _read_with_files(self, address: int, size: int) -> bytes:
        """A core leaves out what the mapped files hold."""
        parts = []
        end = address + size
        while True:
            try:
                parts.append(self.source.read(address, end - address))
            except AbsentMemoryError as error:
                gap = error
            except UnreadableMemoryError:
                gap = AbsentMemoryError(address, end)
            else:
                return b"".join(parts)
            if gap.address > address:
                parts.append(self.source.read(address, gap.address - address))
            if gap.blank and self._modules_at(gap.address):
                # A module's variables start as zeros. Elsewhere the memory may have held anything.
                parts.append(bytes(min(gap.end, end, gap.address - gap.address % PAGE + PAGE) - gap.address))
            else:
                parts.append(self._read_file(gap, min(gap.end, end)))
            address = gap.address + len(parts[-1])

    def is_blank(self, address: int) -> bool:
        """Whether a core omits this private memory. Unless it was marked MADV_DONTDUMP, it held zeros."""
        try:
            self.source.read(address, 1)
        except AbsentMemoryError as gap:
            return gap.blank
        return False

    def _read_file(self, gap: AbsentMemoryError, end: int) -> bytes:
        """At least one byte, and no more than one mapping holds."""
        address = gap.address
        mapping = self.mapping_at(address)
        module = next((found for found in self._modules_at(address) if isinstance(found, MappedModule)), None)
        if module is not None and module.first.is_outline:
            mapping = _constant_segment(module, address)
        if mapping is None or mapping.is_outline or not is_file(mapping):
            raise self._absent(gap)
        data = self._backing(mapping, module)
        if data is None or ((gap.cut_off or gap.left_out) and _may_be_modified(address, mapping, module)):
            raise self._absent(gap)
        start = mapping.offset + address - mapping.start
        # The rest of a file's last page reads as zeros.
        size = min(min(end, mapping.end) - address, len(data) + -len(data) % PAGE - start)
        if size <= 0:
            raise NotInCoreError(address)
        return data[start : start + size].ljust(size, b"\0")

    def _absent(self, gap: AbsentMemoryError) -> NotInCoreError:
        if gap.cut_off:
            self._known_cause = "it is truncated"
            return CutOffError(gap.address)
        if gap.in_minidump:
            self._known_cause = self._known_cause or "it is a minidump of only some memory"
            return LeftOutError(gap.address)
        return NotInCoreError(gap.address)

    def _backing(self, mapping: Mapping, module: Module | None) -> bytes | mmap | None:
        if module is not None and module.path == mapping.path:
            return module.file.data if module.file else None
        if mapping.path not in self._mapped_files:
            local = self._map_local(next(local_copies(self.source.roots, mapping), None))
            self._mapped_files[mapping.path] = self.symbols.package(mapping.path) if local is None else local
        return self._mapped_files[mapping.path]


def _constant_segment(module: Module, address: int) -> Mapping | None:
    """The mapping that the module's file implies at an address, if it is not writable."""
    for load in module.file.loads if module.file else ():
        start = module.bias + load.address
        if not load.flags & PF_W and start <= address < start + load.file_size:
            return Mapping(start, start + load.file_size, None, module.path, load.offset)
    return None


def _may_be_modified(address: int, mapping: Mapping, module: Module | None) -> bool:
    if module and module.file and (relro := module.file.segment(PT_GNU_RELRO)):
        start = module.bias + relro.address
        if start - start % PAGE <= address < start + relro.memory_size:
            return True
    if mapping.permissions is None and module and module.file:
        writable = (load for load in module.file.loads if load.flags & PF_W)
        return any(0 <= address - module.bias - load.address < load.memory_size for load in writable)
    return "w" in (mapping.permissions or "")


def _one_line(text: str) -> str:
    """A path may hold line breaks, terminal escapes and bytes that are no characters."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
