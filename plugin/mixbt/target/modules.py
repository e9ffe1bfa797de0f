"""The programs and libraries in the target, each with the file on this machine that is proven to match."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from mixbt.formats.elf import ET_DYN, ET_EXEC, MAGIC, Elf, Segment
from mixbt.model.errors import TargetError, UnreadableMemoryError
from mixbt.target.files import local_copies, process_directories, under_roots
from mixbt.target.image import Image, Read, link_base, link_end
from mixbt.target.maps import DELETED, VDSO, file_name, find_mapping, is_file
from mixbt.target.source import Mapping, ObjectFile, Source

_MACHINES = {"x86-64": "EM_X86_64", "aarch64": "EM_AARCH64"}
_MIN_LOADED_MAPPINGS = 3
"""A program has at least code, relocated constants and data; a data file is mapped once or twice."""


def is_library_name(name: str) -> bool:
    return re.search(r"\.so(\.\d+)*$", name) is not None


class Module:
    """A file that the user or the debugger loaded; the base of those that the target maps."""

    def __init__(self, path: str, start: int, end: int, bias: int, file: Elf | None = None) -> None:
        self.path = path
        self.name = file_name(path)
        self.start = start
        self.end = end
        self.bias = bias
        self._file = file

    def __repr__(self) -> str:
        return f"Module({self.path!r}, {self.start:#x}, {self.end:#x})"

    @property
    def file(self) -> Elf | None:
        """The matching file on this machine. Asking reports nothing."""
        return self._file

    @property
    def elf(self) -> Elf | None:
        """The file, or else what memory holds of its tables. Asking reports a missing file as a problem."""
        return self._file

    @property
    def build_id(self) -> bytes | None:
        return self.file.build_id if self.file else None

    def covers(self, address: int) -> bool:
        """Other things may lie between the segments of a file that is not mapped."""
        loads = self._file.loads if self._file else ()
        return any(0 <= address - self.bias - load.address < load.memory_size for load in loads)

    def exported(self, name: str) -> int | None:
        """The run-time address."""
        with suppress(TargetError):
            address = self._exported(name)
            return None if address is None else address + self.bias
        return None

    def _exported(self, name: str) -> int | None:
        return self.file.exported(name) if self.file else None


class MappedModule(Module):
    def __init__(self, finder: "ModuleFinder", first: Mapping, image: Image | None) -> None:
        super().__init__(first.path, first.start, first.end, image.bias if image else first.start)
        self.first = first
        self.image = image
        self.offers: list[Elf] = []
        """Files that the user or the debugger holds to be this module."""
        self._finder = finder
        self._refusal: str | None = None

    @cached_property
    def file(self) -> Elf | None:
        if self.path == VDSO:
            with suppress(TargetError):
                return self.image.whole_file(self.first.end - self.start) if self.image else None
            return None
        for candidate in self._candidates():
            mismatch = self._mismatch(candidate)
            if mismatch is None:
                return candidate
            self._refusal = (
                self._refusal or f"{candidate.path} is not the file that the target loaded ({mismatch})"
            )
        return None

    @property
    def elf(self) -> Elf | None:
        return self.file or self._substitute

    @property
    def build_id(self) -> bytes | None:
        return (self.image.build_id if self.image else None) or super().build_id

    def covers(self, address: int) -> bool:
        return self.start <= address < self.end

    def offer(self, file: Elf) -> None:
        if file not in self.offers:
            self.offers.append(file)
            if vars(self).get("file") is None:
                vars(self).pop("file", None)

    def report_absence(self) -> None:
        if self.path == VDSO:
            return
        path = self.path.removesuffix(DELETED)
        state = "was deleted or replaced after it was loaded" if self.path != path else "is missing"
        wanted = f"the file with build ID {self.build_id.hex()}" if self.build_id else "the target's copy"
        self._finder.report(
            f"{self._refusal or f'{path} {state}'}; put {wanted} at DIR{path} and use DIR as the sysroot"
        )

    @cached_property
    def _substitute(self) -> Elf | None:
        self.report_absence()
        return self.image.rebuilt_file() if self.image else None

    def _exported(self, name: str) -> int | None:
        if self.file:
            return self.file.exported(name)
        return self.image.symbols.find(name) if self.image and self.image.symbols else None

    def _candidates(self) -> Iterator[Elf]:
        yield from self.offers
        roots = self._finder.source.roots
        paths = list(local_copies(roots, self.first)) if self.path.endswith(DELETED) else None
        if paths is not None and self._may_try_successor():
            paths += under_roots(roots, self.path.removesuffix(DELETED))
        for path in local_copies(roots, self.first) if paths is None else paths:
            try:
                yield self._finder.open(path)
            except TargetError as error:
                self._refusal = self._refusal or str(error)

    def _may_try_successor(self) -> bool:
        """What now has a deleted file's name is another file, unless a build ID or the user says otherwise."""
        roots = self._finder.source.roots
        user_chose_roots = "" not in roots and not process_directories(roots)
        return user_chose_roots or bool(self.image and self.image.build_id)

    def _mismatch(self, file: Elf) -> str | None:
        if file.machine != _MACHINES.get(self._finder.source.arch.name) or not file.loads:
            return "it is not loadable on the target's architecture"
        if self.image is None:
            fits = _is_loaded_at(file.loads, self.first, self._finder.mappings)
            return None if fits else "its segments differ from the target's mappings"
        if self.image.build_id:
            found = f"its build ID is {file.build_id.hex()}" if file.build_id else "it has no build ID"
            return None if file.build_id == self.image.build_id else found
        return None if _placement(file.loads) == _placement(self.image.loads) else "its segments differ"


def _placement(loads: Sequence[Segment]) -> list[tuple[int, int]]:
    return [(load.address, load.memory_size) for load in loads]


def _is_loaded_at(loads: Sequence[Segment], first: Mapping, mappings: Sequence[Mapping]) -> bool:
    """Whether the mappings are those of a loader, not those of a program that merely reads the file."""
    stored = [load for load in loads if load.file_size]
    if len(stored) < 2 or first.path == VDSO:
        return True
    address = first.start - link_base(loads) + stored[-1].address
    last = find_mapping(mappings, address)
    if last is None or last is first or last.path != first.path:
        return "x" in (first.permissions or "")
    return last.offset + address - last.start == stored[-1].offset


class ModuleFinder:
    """Lives as long as the process, so that a module stays the same object while it is loaded."""

    def __init__(self, source: Source, read: Read, report: Callable[[str], None]) -> None:
        self.source = source
        self.report = report
        self.mappings: Sequence[Mapping] = ()
        self._read = read
        self._files: dict[tuple[str, int, int], Elf] = {}
        self._mapped: dict[tuple[str, int, bytes | None], MappedModule] = {}
        self._unmapped: dict[tuple[Elf, int], Module] = {}

    def open(self, path: str) -> Elf:
        try:
            status = os.stat(path)
        except (OSError, ValueError):
            return Elf.open(path)
        key = (path, status.st_ino, status.st_mtime_ns)
        if key not in self._files:
            self._files[key] = Elf.open(path)
        return self._files[key]

    def find(self, mappings: Sequence[Mapping]) -> list[Module]:
        """The program first, then the mapped files by address, then the files that are only loaded."""
        self.mappings = mappings
        known, self._mapped = self._mapped, {}
        for found in self._find_mapped():
            key = (
                found.path.removesuffix(DELETED),
                found.start,
                found.image.build_id if found.image else None,
            )
            self._mapped[key] = known.get(key, found)
            self._mapped[key].end = found.end
        mapped = list(self._mapped.values())
        placed = [self._place(object_file, mapped) for object_file in self.source.object_files()]
        for module in mapped:
            if module.image is None and module.file:
                module.bias = module.start - link_base(module.file.loads)
                module.end = max(module.end, module.bias + link_end(module.file.loads))
        programs = [
            module
            for module in (*placed[:1], *mapped)
            if module in mapped and module and _may_be_program(module)
        ]
        return list(dict.fromkeys(module for module in (*programs[:1], *mapped, *placed) if module))

    def _find_mapped(self) -> Iterator[MappedModule]:
        by_path: dict[str, list[Mapping]] = {}
        for mapping in self.mappings:
            if mapping.path == VDSO or (is_file(mapping) and not _is_device(mapping.path)):
                by_path.setdefault(mapping.path, []).append(mapping)
        found: list[MappedModule] = []
        for group in by_path.values():
            end = 0
            for index, first in enumerate(group):
                if first.offset == 0 and first.start >= end and (module := self._identify(group, index)):
                    found.append(module)
                    end = module.end
        return iter(sorted(found, key=lambda module: module.start))

    def _identify(self, group: Sequence[Mapping], index: int) -> MappedModule | None:
        first = group[index]
        try:
            image = Image(self._read, first.start, first.path)
        except UnreadableMemoryError:
            return self._identify_without_header(group, index)
        except TargetError:
            return None
        if not _is_loaded_at(image.loads, first, self.mappings):
            return None
        module = MappedModule(self, first, image)
        module.end = max(first.end, image.bias + link_end(image.loads))
        return module

    def _identify_without_header(self, group: Sequence[Mapping], index: int) -> MappedModule | None:
        first = group[index]
        module = MappedModule(self, first, None)
        count = 1
        while index + count < len(group) and (
            group[index + count].offset or group[index + count].start == module.end
        ):
            module.end = group[index + count].end
            count += 1
        if is_library_name(module.name):
            return module
        for path in local_copies(self.source.roots, first):
            with suppress(OSError), open(path, "rb", buffering=0) as file:
                return module if os.path.getsize(path) and file.read(len(MAGIC)) == MAGIC else None
        is_data = first.path.startswith("/memfd:") or module.name.endswith(".dll")
        return module if count >= _MIN_LOADED_MAPPINGS and not is_data else None

    def _place(self, object_file: ObjectFile, mapped: Sequence[MappedModule]) -> Module | None:
        """Offers the file to the mapped module that it claims to be; else makes it a module of its own."""
        try:
            file = self.open(object_file.path)
        except TargetError:
            return None
        if not file.loads or file.header.type not in (ET_EXEC, ET_DYN):
            return None
        bias = 0 if object_file.bias is None and file.header.type == ET_EXEC else object_file.bias
        for module in _claimed(file, bias, mapped):
            module.offer(file)
            return module
        if bias is None:
            return None
        start = bias + min(load.address for load in file.loads)
        own = Module(object_file.path, start, bias + link_end(file.loads), bias, file)
        return self._unmapped.setdefault((file, bias), own)


def _claimed(file: Elf, bias: int | None, mapped: Sequence[MappedModule]) -> Iterator[MappedModule]:
    if bias is not None:
        start = bias + link_base(file.loads)
        yield from (module for module in mapped if module.start == start)
    if file.build_id:
        yield from (module for module in mapped if module.image and module.image.build_id == file.build_id)
    if bias is None:
        paths = (file.path, os.path.realpath(file.path))
        yield from (module for module in mapped if any(path.endswith(module.path) for path in paths))
        yield from (module for module in mapped if module.name in map(os.path.basename, paths))


def _may_be_program(module: Module) -> bool:
    return module.path != VDSO and not is_library_name(module.name)


def _is_device(path: str) -> bool:
    """Reading a device's mapping can have effects."""
    return path.startswith("/dev/") and not path.startswith("/dev/shm/")
