"""Each loaded module's metadata and PDB."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import cached_property
from mmap import mmap

from mixbt.formats.dotnet.debug_info import DebugInfo
from mixbt.formats.dotnet.metadata import Metadata
from mixbt.formats.dotnet.pe import MAX_SYMBOLS_SIZE, PdbReference, PeImage
from mixbt.formats.dotnet.portable_pdb import PortablePdb
from mixbt.model.errors import TargetError, UnreadableMemoryError
from mixbt.model.gaps import Note
from mixbt.model.log import dropped, dropping
from mixbt.process.age import is_newer_than_target, is_rewritten_under_process
from mixbt.process.files import process_directories, under_roots
from mixbt.process.maps import DELETED, is_file
from mixbt.process.target import Target
from mixbt.runtimes.clr.layout import witnesses
from mixbt.runtimes.clr.layout.discovery import Layout
from mixbt.runtimes.clr.layout.offsets import MismatchError, Offsets
from mixbt.runtimes.common.caches import per_stop
from mixbt.runtimes.common.fallbacks import on_error

_MAPPED = 1  # PEImageLayout::FLAG_MAPPED
_IS_EDIT_AND_CONTINUE = 8  # Module::m_dwTransientFlags
_MAX_PATH = 8192
_HEADER_SIZE = 256
USE_A_SYSROOT = "put the target's copy at the same path under a sysroot"


def base_name(path: str) -> str:
    """The last part of a path. The compiler may have run on Windows."""
    return path.replace("\\", "/").rpartition("/")[2]


def _is_class_library(path: str) -> bool:
    return base_name(path).startswith(("System.", "Microsoft."))


class Assembly:
    """One assembly's metadata and symbols. It lives as long as its image is loaded."""

    def __init__(self, target: Target, offsets: Offsets, module: int, layout: int) -> None:
        """`layout` is the PEImageLayout, or 0 for an assembly that has no image."""
        self._target = target
        self._offsets = offsets
        self._module = module
        self._layout = layout
        self._base = layout and offsets.field(layout, "PEImageLayout", "Base")
        self._mapped = bool(layout and offsets.u32(layout, "PEImageLayout", "Flags") & _MAPPED)
        self.is_unproven = False
        """Whether its file has been used, though no witness proves that it is the loaded build."""
        self._pe_assembly = offsets.field(module, "Module", "PEAssembly")

    @cached_property
    @on_error("")
    def path(self) -> str:
        """The path of its file.

        Empty for an assembly that came from a single-file app, from bytes or from Reflection.Emit.
        """
        memory, offsets = self._target.memory, self._offsets
        image = offsets.field(self._pe_assembly, "PEAssembly", "PEImage")
        text = memory.terminated(offsets.field(image, "PEImage", "Path"), _MAX_PATH, 2)
        return text.decode("utf-16-le", "replace")

    @cached_property
    def name(self) -> str:
        with dropping(TargetError):
            return self.path or self.metadata.module_name()
        return self._file or "<dynamic assembly>"

    @cached_property
    def image(self) -> PeImage:
        return PeImage(self._target.memory.read, self._base, self._mapped)

    @property
    def metadata(self) -> Metadata:
        if isinstance(self._metadata, Note):
            raise TargetError(*self._metadata)
        return self._metadata

    @cached_property
    def problem(self) -> Note | None:
        """Why there is no metadata."""
        return self._metadata if isinstance(self._metadata, Note) else None

    @property
    @on_error(False)
    def is_edited(self) -> bool:
        """Whether hot reload has changed it. The runtime then has a writable copy of its metadata."""
        is_editable = self._may_have_flag(self._module, "Module", "Flags", _IS_EDIT_AND_CONTINUE)
        return is_editable and self._may_have_flag(self._pe_assembly, "PEAssembly", "MDImportIsRW", 1)

    def _may_have_flag(self, address: int, structure: str, field: str, flag: int) -> bool:
        """A field whose offset fails its check rules nothing out."""
        with dropping(MismatchError):
            return bool(self._offsets.u32(address, structure, field) & flag)
        return True

    def has_row(self, table: int, row: int) -> bool:
        """Whether the metadata is there and has the row. It lacks those that hot reload has added."""
        return not self.problem and (row <= self.metadata.counts[table] or not self.is_edited)

    def check_code(self, row: int, compiled: DebugInfo) -> None:
        """Gives up the PDB of an unproven file if the JIT has compiled other IL for one of its methods."""
        if not self.is_unproven or _is_class_library(self.name) or self.pdb is None:
            return
        if not witnesses.marks_fit(compiled, self.image.il_code(self.metadata.method_body(row))):
            self.pdb = None
            self._target.report(
                f"{self._file} does not hold the code that the JIT compiled, so its lines are left out"
            )

    @cached_property
    def pdb(self) -> PortablePdb | None:
        try:
            if given := self._symbols_in_memory():
                return PortablePdb(given)
            if not self._base:
                return None
            if embedded := self.image.embedded_pdb():
                return PortablePdb(embedded)
            references = sorted(self.image.pdb_references(), key=lambda reference: not reference.portable)
        except TargetError as error:
            self._target.report(f"the symbols in {self.name} cannot be read: {error}")
            return None
        return self._find_pdb(references[0]) if references else None

    @property
    def _file(self) -> str:
        mapping = self._target.mapping_at(self._base)
        return self.path or (mapping.path if mapping else "")

    @cached_property
    def _metadata(self) -> Metadata | Note:
        if not self._base:
            return self._emitted_metadata()
        try:
            metadata = Metadata(self._target.memory.read, self.image.metadata_position())
            problem = self._objection(metadata)
            if problem is None:
                return metadata
        except UnreadableMemoryError as error:
            dropped(error)
            state = "is damaged or is another file" if self._target.find_file(self._file) else "is missing"
            problem = Note(f"{self._file or 'an assembly'} {state}", USE_A_SYSROOT)
        except TargetError as error:
            problem = Note(
                f"{self._file or 'an assembly'} is damaged or is another file ({error})", USE_A_SYSROOT
            )
        self._target.report(str(problem))
        return problem

    def _emitted_metadata(self) -> Metadata | Note:
        memory, offsets = self._target.memory, self._offsets
        with dropping(TargetError):
            if "Module.DynamicMetadata" in offsets:
                copy = offsets.field(self._module, "Module", "DynamicMetadata")
                return Metadata(memory.read, copy + offsets["DynamicMetadata.Data"])
        return Note("the runtime keeps no readable metadata for an assembly that Reflection.Emit made")

    def _objection(self, metadata: Metadata) -> Note | None:
        """Why the file is not taken for the build that was loaded."""
        is_same = self._is_the_loaded_build(metadata)
        if is_same is None:
            return self._objection_to_date()
        if is_same:
            return None
        if self._target.live:
            return Note(f"{self._file} was overwritten after the process had loaded it")
        return Note(f"{self._file} is not the assembly that the target loaded", USE_A_SYSROOT)

    def _is_the_loaded_build(self, metadata: Metadata) -> bool | None:
        """None if no witness either confirms or contradicts the file."""
        target = self._target
        if self._needs_no_file():
            return True
        if not self._runtime_agrees_with(metadata):
            return False
        if not target.live:
            # The time stamp and the MVID each tell one build from another.
            identity = (self.image.time_stamp, metadata.mvid_extent())
            proofs = [witnesses.dumped_bytes_agree(target, part) for part in identity]
            if any(proofs):
                return False not in proofs
            if False in proofs or witnesses.dumped_bytes_agree(target, metadata.extent) is False:
                return False
        return None

    @on_error(False)
    def _needs_no_file(self) -> bool:
        """Whether the target itself holds the image: no file can have changed under it."""
        target = self._target
        mapping = target.mapping_at(self._base)
        if mapping is None or not is_file(mapping):
            return True
        if target.live:
            return mapping.path.endswith(DELETED)
        image = PeImage(target.source.read, self._base, self._mapped)
        list(image.pdb_references())
        metadata = Metadata(target.source.read, image.metadata_position())
        whole = metadata.extent if self._mapped else range(self._base, self._base + self._loaded_size())
        return witnesses.is_dumped(target, whole)

    def _loaded_size(self) -> int:
        return self._offsets.u32(self._layout, "PEImageLayout", "Size")

    @on_error(True)
    def _runtime_agrees_with(self, metadata: Metadata) -> bool:
        """Whether the file fits what the runtime has noted.

        The runtime keeps no ID of an assembly, but it has noted the sizes of the file and its tables.
        """
        target, offsets = self._target, self._offsets
        file = target.map_file(self.path) if self.path and not (self._mapped or target.live) else None
        if file is not None and len(file) != self._loaded_size():
            return False
        if offsets.u32(self._pe_assembly, "PEAssembly", "MDImportIsRW"):
            return True
        importer = offsets.field(self._pe_assembly, "PEAssembly", "MDImport")
        noted = target.memory.read(importer, witnesses.IMPORTER_SIZE)
        return witnesses.importer_agrees(noted, metadata, self._mapped)

    def _objection_to_date(self) -> Note | None:
        """Refuses a file that has been changed where the target had it, and notes any other as unproven.

        A process too shows a file's present bytes, if it was overwritten in place.
        """
        target = self._target
        # A process has mapped its own file, whatever a sysroot holds.
        own_roots = [f"{each}/root" for each in process_directories(target.source.roots)]
        local = next(under_roots(own_roots, self._file), None) or target.find_file(self._file)
        if local is None:
            return None
        # Copies under a sysroot, and the class library of another machine, have always arrived later.
        by_arrival = (target.live or local == self._file) and not _is_class_library(self._file)
        is_newer = is_newer_than_target(target.source, local, by_arrival)
        moment = "the process" if target.live else "the core"
        doubt = (
            f"{self._file} is newer than {moment}, and nothing proves that it is the build that was loaded"
        )
        if is_newer and target.live and is_rewritten_under_process(target.source, local):
            return Note(f"{doubt}, so it is not used")
        if is_newer and by_arrival and not target.live:
            return Note(f"{doubt}, so it is not used", USE_A_SYSROOT)
        self.is_unproven = is_newer or not target.live
        if is_newer:
            target.report(f"{doubt}; be sure that it is the target's own")
        return None

    def _symbols_in_memory(self) -> bytes | None:
        """The symbols that the program passed along with an assembly's bytes."""
        memory, offsets = self._target.memory, self._offsets
        if self.path:
            return None
        stream = offsets.field(self._module, "Module", "GrowableSymbolStream")
        if not stream:
            return None
        size = min(offsets.u32(stream, "CGrowableSymbolStream", "Size"), MAX_SYMBOLS_SIZE)
        return memory.read(offsets.field(stream, "CGrowableSymbolStream", "Buffer"), size)

    def _find_pdb(self, reference: PdbReference) -> PortablePdb | None:
        problem = None
        for path, data in self._pdb_candidates(reference.path):
            try:
                pdb = PortablePdb(data)
            except TargetError as error:
                dropped(error)
                problem = f"{path} is not a portable PDB; build with DebugType portable or embedded"
                continue
            if pdb.identifier == reference.identifier:
                return pdb
            problem = f"{path} belongs to another build of {base_name(self.name)}; supply the matching PDB"
        # The class library ships without PDBs, which is not worth a line for each of its assemblies.
        if problem is None and not _is_class_library(self.name):
            problem = f"{base_name(reference.path)} is missing; put it beside {self.name} to see lines"
        if problem:
            self._target.report(problem)
        return None

    def _pdb_candidates(self, built_at: str) -> Iterator[tuple[str, bytes | mmap]]:
        program = self._target.program
        neighbour = self.path or (program.path if program else "")
        for path in (os.path.join(os.path.dirname(neighbour), base_name(built_at)), built_at):
            # The runtime spells file names in UTF-8, whatever this Python's locale is.
            local = os.fsdecode(path.encode(errors="surrogateescape"))
            if (
                path.startswith("/")
                and "\0" not in path
                and (data := self._target.map_file(local)) is not None
            ):
                yield path, data


class Assemblies:
    def __init__(self, target: Target, layout: Layout) -> None:
        self._target = target
        self._offsets = layout.offsets
        # For the process. The header tells an image from one that was unloaded from the same place.
        self._by_image: dict[tuple[int, int, bytes], Assembly] = {}

    def unproven(self) -> list[str]:
        """The files, among those that have been read, that nothing proves to be the loaded builds."""
        return sorted({each.name for each in self._by_image.values() if each.is_unproven})

    @per_stop
    def of(self, module: int) -> Assembly:
        memory, offsets = self._target.memory, self._offsets
        pe_assembly = offsets.field(module, "Module", "PEAssembly")
        image = offsets.field(pe_assembly, "PEAssembly", "PEImage")
        if not image:
            return Assembly(self._target, offsets, module, 0)
        layout = offsets.field(image, "PEImage", "LoadedImageLayout")
        base = offsets.field(layout, "PEImageLayout", "Base")
        key = module, base, memory.read(base, _HEADER_SIZE) if self._target.live else b""
        if key not in self._by_image:
            self._by_image[key] = Assembly(self._target, offsets, module, layout)
        return self._by_image[key]
