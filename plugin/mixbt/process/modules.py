"""The programs and libraries in the target, each with the file on this machine that is proven to match."""

from __future__ import annotations

import os
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from mixbt.formats.elf.file import ET_DYN, ET_EXEC, MAGIC, PF_X, Elf, Segment, open_regular
from mixbt.model.arch import PAGE
from mixbt.model.errors import TargetError, UnreadableMemoryError
from mixbt.model.log import dropped, dropping
from mixbt.process import identity
from mixbt.process.age import is_newer_than_core
from mixbt.process.debuginfod import EXECUTABLE
from mixbt.process.files import local_copies, sysroot_remedy
from mixbt.process.image import Image, Read, link_base, link_end
from mixbt.process.maps import DELETED, VDSO, file_name, is_file
from mixbt.process.packages import INSIDE, packed_copies
from mixbt.process.source import Mapping, ObjectFile, Source
from mixbt.process.symbol_store import SymbolStore

_MIN_PROGRAM_MAPPINGS = 3
"""A program has at least code, relocated constants and data; a data file is mapped once or twice."""
_MAX_MODULE_MAPPINGS = 64
_MAX_MOVED_MAPPINGS = 4
"""The small pages before and after the huge ones, those, and the gap up to the next segment."""
_MAX_SEGMENT_GAP = 4 << 20
"""Linkers align segments to 2 MiB at most."""
_UNCHECKED = (
    "the core lacks build IDs, so some files were matched by their layout alone; "
    "be sure that they are the target's own"
)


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
        with dropping(TargetError):
            address = self._exported(name)
            return None if address is None else address + self.bias
        return None

    def _exported(self, name: str) -> int | None:
        return self.file.exported(name) if self.file else None


class MappedModule(Module):
    def __init__(self, finder: ModuleFinder, first: Mapping, end: int, image: Image | None) -> None:
        super().__init__(first.path, first.start, end, image.bias if image else first.start)
        self.first = first
        self.image = image
        self.loaded_build_id = image.build_id if image else first.build_id
        self._finder = finder
        self._offers: list[Elf] = []
        self._refusal: str | None = None

    @cached_property
    def file(self) -> Elf | None:
        if self.path == VDSO:
            with dropping(TargetError):
                return self.image.whole_file(self.first.end - self.start) if self.image else None
            return None
        for candidate in self._candidates():
            if mismatch := self._mismatch(candidate):
                self._refuse(f"{candidate.path} is not the file that the target loaded ({mismatch})")
            elif self._may_be_rebuilt(candidate):
                self._refuse(
                    f"{candidate.path} has no build ID and is newer than the core, so it is not used"
                )
            else:
                return candidate
        return None

    @cached_property
    def elf(self) -> Elf | None:
        if self.file is None:
            self._report_absence()
            return self.image.rebuilt_file() if self.image else None
        if self._offers and self.file not in self._offers:
            self._finder.report(f"{self._refusal}; {self.file.path} is used instead")
        if self.image is None and not self._finder.source.live and not self._is_listed(self.file):
            self._finder.report(_UNCHECKED)
        elif not self.loaded_build_id and is_newer_than_core(self._finder.source, self.file.path):
            self._finder.report(
                f"{self.file.path} has no build ID and is newer than the core; "
                "be sure that it is the target's own"
            )
        return self.file

    @property
    def build_id(self) -> bytes | None:
        return self.loaded_build_id or super().build_id

    def covers(self, address: int) -> bool:
        return self.start <= address < self.end

    def offer(self, file: Elf) -> None:
        """A file that the user or the debugger holds to be this module. It is tried before any other."""
        if file not in self._offers:
            self._offers.append(file)
            self._refusal = None
            for cached in ("file", "elf"):
                vars(self).pop(cached, None)

    def _report_absence(self) -> None:
        if self.path == VDSO:
            return
        path = self.path.removesuffix(DELETED)
        state = "is missing" if self.path == path else "was deleted or replaced after it was loaded"
        cause = self._refusal or f"{path} {state}"
        wanted = f"the file with build ID {self.build_id.hex()}" if self.build_id else "the target's copy"
        if INSIDE in path:
            path, wanted = path.partition(INSIDE)[0], f"the package that holds {wanted}"
        self._finder.report(f"{cause}; {sysroot_remedy(path, wanted)}")

    def _exported(self, name: str) -> int | None:
        if self.file:
            return self.file.exported(name)
        return self.image.symbols.find(name) if self.image and self.image.symbols else None

    def _refuse(self, reason: str) -> None:
        self._refusal = self._refusal or reason

    def _candidates(self) -> Iterator[Elf]:
        yield from self._offers
        for path in local_copies(self._finder.source.roots, self.first, bool(self.loaded_build_id)):
            try:
                yield self._finder.open(path)
            except TargetError as error:
                self._refuse(str(error))
        yield from packed_copies(self._finder.source.roots, self.path, self._finder.mappings)
        symbols, build_id = self._finder.symbols, self.loaded_build_id
        yield from (file for file in symbols.with_build_id(build_id) if not identity.lacks_code(file))
        # A live process holds its own code.
        if not self._finder.source.live and (file := symbols.download(build_id, EXECUTABLE, self.name)):
            yield file
        if build_id and (other := symbols.other_build(self.name, build_id)):
            self._refuse(other)

    def _mismatch(self, file: Elf) -> str | None:
        finder = self._finder
        if reason := identity.unusable(file, finder.source.arch):
            return reason
        if self.image:
            return identity.differs_from_image(file, self.image, finder.read)
        if self._is_listed(file):
            return identity.differs_in_build_id(file, self.first.build_id)
        return identity.differs_from_mappings(file, self.first, finder.mappings, finder.read)

    def _may_be_rebuilt(self, file: Elf) -> bool:
        """Whether a file with no ID was written in its place after the core. A copy elsewhere always is."""
        source = self._finder.source
        return not self.loaded_build_id and file.path == self.path and is_newer_than_core(source, file.path)

    def _is_listed(self, file: Elf) -> bool:
        """Whether a dump's list can judge the file. For one with no build ID, dumpers make one up."""
        return bool(self.first.build_id and file.build_id)


class SecondMapping(Module):
    """Code of a loaded module that is mapped once more elsewhere, as V8 does with its builtins."""

    def __init__(self, original: Module, mapping: Mapping, load: Segment) -> None:
        bias = mapping.start - mapping.offset + load.offset - load.address
        super().__init__(mapping.path, mapping.start, mapping.end, bias)
        self._original = original

    @property
    def file(self) -> Elf | None:
        return self._original.file

    @property
    def elf(self) -> Elf | None:
        return self._original.elf

    @property
    def build_id(self) -> bytes | None:
        return self._original.build_id

    def covers(self, address: int) -> bool:
        return self.start <= address < self.end

    def exported(self, name: str) -> int | None:
        return None


class ModuleFinder:
    """Finds the modules among the mappings.

    It lives as long as the process, so that a module stays the same object while it is loaded.
    """

    def __init__(
        self, source: Source, read: Read, report: Callable[[str], None], symbols: SymbolStore
    ) -> None:
        """`read` gives only what the target itself holds, never a file's bytes."""
        self.source = source
        self.read = read
        self.report = report
        self.symbols = symbols
        self.mappings: Sequence[Mapping] = ()
        self._files: dict[tuple[str, int, int], Elf] = {}
        self._mapped: dict[tuple[str, int, object], MappedModule] = {}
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
        for found in sorted(self._find_mapped(), key=lambda module: module.start):
            build = found.loaded_build_id or (found.image and tuple(found.image.loads))
            key = (found.path.removesuffix(DELETED), found.start, build)
            self._mapped[key] = known.get(key, found)
        mapped = list(self._mapped.values())
        placed = [self._place(object_file, mapped) for object_file in self.source.object_files()]
        for module in mapped:
            if module.image is None and module.file:
                module.bias = module.start - link_base(module.file.loads)
                module.end = max(module.end, module.bias + link_end(module.file.loads))
        program = next(filter(_may_be_program, (*placed[:1], *mapped)), None) if mapped else None
        twins = self._second_mappings(mapped)
        return list(dict.fromkeys(module for module in (program, *mapped, *placed, *twins) if module))

    def _second_mappings(self, mapped: Sequence[MappedModule]) -> Iterator[Module]:
        by_path: dict[str, list[MappedModule]] = {}
        for module in mapped:
            by_path.setdefault(module.path, []).append(module)
        for mapping in self.mappings:
            owners = by_path.get(mapping.path, ()) if "x" in (mapping.permissions or "") else ()
            if owners and not any(each.start < mapping.end and mapping.start < each.end for each in owners):
                for load in owners[0].image.loads if owners[0].image else ():
                    if (
                        load.flags & PF_X
                        and load.offset & -PAGE <= mapping.offset < load.offset + load.file_size
                    ):
                        yield SecondMapping(owners[0], mapping, load)
                        break

    def _find_mapped(self) -> Iterator[MappedModule]:
        by_path: dict[str, list[Mapping]] = {}
        for mapping in self.mappings:
            if mapping.path == VDSO or (is_file(mapping) and _may_be_elf(mapping.path)):
                by_path.setdefault(mapping.path, []).append(mapping)
        for group in by_path.values():
            # One look at a file that is not ELF is enough, however often it is mapped.
            with dropping(TargetError):
                yield from self._find_in(group)

    def _find_in(self, group: Sequence[Mapping]) -> Iterator[MappedModule]:
        end = 0
        if "x" not in (group[0].permissions or "") and (moved := self._with_moved_header(group[0])):
            end = moved.end
            yield moved
        for index, first in enumerate(group):
            if first.offset or first.start < end:
                continue
            following = group[index : index + _MAX_MODULE_MAPPINGS]
            try:
                image = Image(self.read, first.start, first.path, following)
            except UnreadableMemoryError:
                run = _adjoining(following)
                if not self._seems_to_be_elf(run):
                    return
                end = run[-1].end
                if len(run) > 1 or first.permissions is None or "x" in first.permissions:
                    yield MappedModule(self, first, end, None)
            else:
                if first.path == VDSO or identity.is_loaded(image, first, self.mappings):
                    end = max(first.end, image.bias + link_end(image.loads))
                    yield MappedModule(self, first, end, image)

    def _with_moved_header(self, rest: Mapping) -> MappedModule | None:
        """A huge-page loader copies code to anonymous memory, and with it an ELF header in that segment."""
        index = bisect_left(self.mappings, (rest.start,))
        for before in self.mappings[max(0, index - _MAX_MOVED_MAPPINGS) : index]:
            if before.may_be("x") and (not before.path or before.path.endswith(DELETED)):
                with dropping(TargetError):
                    image = Image(self.read, before.start, rest.path)
                    if identity.is_part_of(rest, image):
                        first = before._replace(path=rest.path, offset=0)
                        return MappedModule(self, first, image.bias + link_end(image.loads), image)
        return None

    def _seems_to_be_elf(self, run: Sequence[Mapping]) -> bool:
        """Whether a file whose header the target lacks seems to be ELF."""
        path = run[0].path
        if run[0].build_id or is_library_name(file_name(path)):
            return True
        for local in local_copies(self.source.roots, run[0]):
            with dropping(OSError, TargetError), open_regular(local) as file:
                return os.path.getsize(local) > 0 and file.read(len(MAGIC)) == MAGIC
        return len(run) >= _MIN_PROGRAM_MAPPINGS and not path.startswith("/memfd:")

    def _place(self, object_file: ObjectFile, mapped: Sequence[MappedModule]) -> Module | None:
        """Offers the file to the mapped module that it claims to be; else makes it a module of its own."""
        try:
            file = self.open(object_file.path)
        except TargetError as error:
            dropped(error)
            return None
        if not file.loads or file.header.type not in (ET_EXEC, ET_DYN):
            return None
        bias = 0 if object_file.bias is None and file.header.type == ET_EXEC else object_file.bias
        if claimed := _claimed(file, bias, mapped):
            if file.build_id and identity.lacks_code(file):
                return None
            if not identity.lacks_code(file):
                claimed.offer(file)
                return claimed
        if bias is None:
            return None
        if (file, bias) not in self._unmapped:
            start = bias + min(load.address for load in file.loads)
            own = Module(file.path, start, bias + link_end(file.loads), bias, file)
            self._unmapped[file, bias] = self._checked(own, file)
        return self._unmapped[file, bias]

    def _checked(self, own: Module, file: Elf) -> Module:
        """A debug server may list no mappings, yet its memory still tells which build is loaded."""
        if identity.lacks_code(file):
            return own
        try:
            image = Image(self.read, own.bias + link_base(file.loads), own.path)
        except TargetError as error:
            dropped(error)
            return own
        if image.build_id in (None, file.build_id):
            return own
        end = image.bias + link_end(image.loads)
        refused = MappedModule(self, Mapping(image.start, end, None, own.path), end, image)
        refused.offer(file)
        return refused


def _adjoining(mappings: Sequence[Mapping]) -> Sequence[Mapping]:
    """The mappings that can be one load of a file. Small segments may all come from the file's first page."""
    for count in range(1, len(mappings)):
        gap = mappings[count].start - mappings[count - 1].end
        restarts = mappings[count].offset == 0 and mappings[count - 1].offset > 0
        if gap > _MAX_SEGMENT_GAP or restarts:
            return mappings[:count]
    return mappings


def _claimed(file: Elf, bias: int | None, mapped: Sequence[MappedModule]) -> MappedModule | None:
    twins = [module for module in mapped if module.loaded_build_id == file.build_id] if file.build_id else []
    if bias is not None:
        start = bias + link_base(file.loads)
        claims = [module for module in twins or mapped if module.start == start]
        return next(iter(claims or twins), None)
    paths = (file.path, os.path.realpath(file.path))
    names = [file_name(path) for path in paths]
    namesakes = [module for module in twins or mapped if module.name in names]
    claims = [module for module in namesakes if any(path.endswith(module.path) for path in paths)]
    return next(iter(claims or namesakes or twins), None)


def _may_be_program(module: Module | None) -> bool:
    return isinstance(module, MappedModule) and module.path != VDSO and not is_library_name(module.name)


def _may_be_elf(path: str) -> bool:
    """Reading a device's mapping can have effects, and a .NET process has dozens of assemblies."""
    is_device = path.startswith("/dev/") and not path.startswith("/dev/shm/")
    return not is_device and not file_name(path).endswith(".dll")
