"""Names the addresses of a module of which only the build ID is known, as in a log."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence

from mixbt.formats.elf.file import ET_EXEC, PF_X, Elf
from mixbt.lookup.debug_files import DebugFiles, has_debug_info
from mixbt.lookup.module_index import ModuleIndex
from mixbt.model.arch import X86_64
from mixbt.model.errors import UnreadableMemoryError
from mixbt.model.frames import Site
from mixbt.process.source import Source
from mixbt.process.symbol_store import SymbolStore
from mixbt.process.target import Target


class _NoProcess(Source):
    """A source with nothing in it. Names and lines do not depend on its architecture."""

    arch, block_size, roots, live = X86_64, 1, ("",), False

    def read(self, address: int, size: int) -> bytes:
        raise UnreadableMemoryError(address)

    def mappings(self) -> tuple[()]:
        return ()

    def thread(self, tid: int) -> None:
        return None

    object_files = thread_ids = problems = mappings


class BuildIdLookup:
    def __init__(self, store: SymbolStore, debug_directories: Sequence[str]) -> None:
        self._store = store
        self._target = Target(_NoProcess(), symbols=store)
        self._debug_files = DebugFiles(self._target, debug_directories)
        self._modules: dict[bytes, tuple[Elf, ModuleIndex] | None] = {}
        self.report = self._target.report
        self.problems = self._target.problems

    def sites(self, build_id: bytes, path: str, offset: int, base: int = 0) -> Sequence[Site]:
        """As `Lookup.native_sites`, for an offset from a module's base. Empty if nothing is known of it."""
        if build_id not in self._modules:
            self._modules[build_id] = None
            if elf := self._find(build_id, path):
                self._modules[build_id] = (
                    elf,
                    ModuleIndex(self._target, elf, path, self._debug_files, fills_gaps=False),
                )
        module = self._modules[build_id]
        if module is None:
            return ()
        elf, index = module
        address = offset + base if elf.header.type == ET_EXEC else offset
        if not any(
            each.flags & PF_X and 0 <= address - each.address < each.memory_size for each in elf.loads
        ):
            self.report(f"frames that lie outside the code of {path} stay as they are")
            return ()
        sites = index.sites(address)
        return sites if any(site.function or site.line for site in sites) else ()

    def _find(self, build_id: bytes, path: str) -> Elf | None:
        # A library that is mapped from a package is named `PACKAGE:LIBRARY`.
        name = posixpath.basename(path).rpartition(":")[2]
        elf = self._debug_files.fullest(build_id, name) or next(self._store.with_build_id(build_id), None)
        if elf is None:
            other = self._store.other_build(name, build_id)
            self.report(f"missing: {path} with build ID {build_id.hex()}" + (f"; {other}" if other else ""))
        elif not has_debug_info(elf):
            self.report(f"missing: the debug information of {path}; {elf.path} is stripped of it")
        return elf
