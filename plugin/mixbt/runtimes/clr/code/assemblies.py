"""Each loaded module's metadata and PDB."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import cached_property
from mmap import mmap
from struct import iter_unpack, pack

from mixbt.formats.dotnet.metadata import STAND_ALONE_SIG, Metadata
from mixbt.formats.dotnet.pe import MAX_SYMBOLS_SIZE, PdbReference, PeImage
from mixbt.formats.dotnet.portable_pdb import PortablePdb
from mixbt.model.errors import TargetError, UnreadableMemoryError
from mixbt.process.target import Target
from mixbt.runtimes.clr.layout.discovery import Layout

_MAPPED = 1  # PEImageLayout::FLAG_MAPPED
_MAX_PATH = 8192
_HEADER_SIZE = 256
_IMPORTER_SIZE = 2048  # MDInternalRO is smaller.


def base_name(path: str) -> str:
    """The compiler may have run on Windows."""
    return path.replace("\\", "/").rpartition("/")[2]


class Assembly:
    """Lives as long as its image is loaded."""

    def __init__(self, target: Target, offsets: dict[str, int], module: int, base: int, mapped: bool) -> None:
        self._target = target
        self._offsets = offsets
        self._module = module
        self._base = base
        self._mapped = mapped
        self._pe_assembly = target.memory.u64(module + offsets["Module.PEAssembly"])

    @cached_property
    def path(self) -> str:
        """Empty for an assembly that came from a single-file app, from bytes or from Reflection.Emit."""
        memory, offsets = self._target.memory, self._offsets
        try:
            image = memory.u64(self._pe_assembly + offsets["PEAssembly.PEImage"])
            text = memory.terminated(memory.u64(image + offsets["PEImage.Path"]), _MAX_PATH, 2)
        except TargetError:
            return ""
        return text.decode("utf-16-le", "replace")

    @cached_property
    def name(self) -> str:
        try:
            return self.path or self.metadata.module_name()
        except TargetError:
            return self._file or "<dynamic assembly>"

    @cached_property
    def image(self) -> PeImage:
        return PeImage(self._target.memory.read, self._base, self._mapped)

    @property
    def metadata(self) -> Metadata:
        if isinstance(self._metadata, str):
            raise TargetError(self._metadata)
        return self._metadata

    @cached_property
    def problem(self) -> str | None:
        """Why there is no metadata."""
        return self._metadata if isinstance(self._metadata, str) else None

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
    def _metadata(self) -> Metadata | str:
        if not self._base:
            return self._emitted_metadata()
        remedy = "put the target's copy at the same path under a sysroot"
        try:
            metadata = Metadata(self._target.memory.read, self.image.metadata_position())
            if self._target.live or self._runtime_agrees_with(metadata):
                return metadata
            problem = f"{self._file} is not the assembly that the target loaded; {remedy}"
        except UnreadableMemoryError:
            problem = f"{self._file or 'an assembly'} is missing; {remedy}"
        except TargetError as error:
            problem = f"{self._file or 'an assembly'} is damaged or is another file ({error}); {remedy}"
        self._target.report(problem)
        return problem

    def _emitted_metadata(self) -> Metadata | str:
        memory, offsets = self._target.memory, self._offsets
        try:
            if "Module.DynamicMetadata" in offsets:
                copy = memory.u64(self._module + offsets["Module.DynamicMetadata"])
                return Metadata(memory.read, copy + offsets["DynamicMetadata.Data"])
        except TargetError:
            pass
        return "the runtime keeps no readable metadata for an assembly that Reflection.Emit made"

    def _runtime_agrees_with(self, metadata: Metadata) -> bool:
        """A core has no ID of an assembly, but the runtime's reader noted its row counts and its heaps."""
        memory, offsets = self._target.memory, self._offsets
        try:
            if memory.u32(self._pe_assembly + offsets["PEAssembly.MDImportIsRW"]):
                return True
            importer = memory.u64(self._pe_assembly + offsets["PEAssembly.MDImport"])
            noted = memory.read(importer, _IMPORTER_SIZE)
        except TargetError:
            return True
        counts = metadata.counts[: STAND_ALONE_SIG + 1]
        if pack(f"<{len(counts)}I", *counts) not in noted:
            return False
        # It may have read a precompiled assembly through another view, where only distances are the same.
        pointers = {word for (word,) in iter_unpack("<Q", noted)}
        starts = [metadata.streams[name][0] for name in ("#Strings", "#Blob") if name in metadata.streams]
        shifts = {pointer - start for pointer in pointers for start in starts} if self._mapped else {0}
        return any(all(start + shift in pointers for start in starts) for shift in shifts)

    def _symbols_in_memory(self) -> bytes | None:
        """Those that the program passed along with an assembly's bytes."""
        memory, offsets = self._target.memory, self._offsets
        if self.path:
            return None
        stream = memory.u64(self._module + offsets["Module.GrowableSymbolStream"])
        if not stream:
            return None
        size = min(memory.u32(stream + offsets["CGrowableSymbolStream.Size"]), MAX_SYMBOLS_SIZE)
        return memory.read(memory.u64(stream + offsets["CGrowableSymbolStream.Buffer"]), size)

    def _find_pdb(self, reference: PdbReference) -> PortablePdb | None:
        problem = None
        for path, data in self._pdb_candidates(reference.path):
            try:
                pdb = PortablePdb(data)
            except TargetError:
                problem = f"{path} is not a portable PDB; build with DebugType portable or embedded"
                continue
            if pdb.identifier == reference.identifier:
                return pdb
            problem = f"{path} belongs to another build of {base_name(self.name)}; supply the matching PDB"
        # The class library ships without PDBs, which is not worth a line for each of its assemblies.
        if problem is None and not base_name(self.name).startswith(("System.", "Microsoft.")):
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
        self._by_module: dict[int, Assembly] = target.stop_cache()
        # For the process. The header tells an image from one that was unloaded from the same place.
        self._by_image: dict[tuple[int, int, bytes], Assembly] = {}

    def of(self, module: int) -> Assembly:
        if module not in self._by_module:
            self._by_module[module] = self._find(module)
        return self._by_module[module]

    def _find(self, module: int) -> Assembly:
        memory, offsets = self._target.memory, self._offsets
        pe_assembly = memory.u64(module + offsets["Module.PEAssembly"])
        image = memory.u64(pe_assembly + offsets["PEAssembly.PEImage"])
        if not image:
            return Assembly(self._target, offsets, module, 0, False)
        layout = memory.u64(image + offsets["PEImage.LoadedImageLayout"])
        base = memory.u64(layout + offsets["PEImageLayout.Base"])
        mapped = bool(memory.u32(layout + offsets["PEImageLayout.Flags"]) & _MAPPED)
        key = module, base, memory.read(base, _HEADER_SIZE) if self._target.live else b""
        if key not in self._by_image:
            self._by_image[key] = Assembly(self._target, offsets, module, base, mapped)
        return self._by_image[key]
