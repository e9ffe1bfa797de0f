"""Which of the target's modules GDB has the right file for.

It lacks them all if the program is absent or deleted, and takes a library of another build for the target's
own. In such code it would unwind by guesswork, and give no name or a wrong one.
"""

from __future__ import annotations

import os

import gdb

from mixbt.adapters.gdb.output import path_of
from mixbt.formats.elf.file import Elf
from mixbt.model.errors import TargetError
from mixbt.model.log import dropped
from mixbt.process.modules import Module, SecondMapping
from mixbt.process.target import Target

_NO_PATH = ""
"""For code that GDB knows, though not from a file on this machine."""


class KnownFiles:
    """Lasts until a library is loaded or unloaded."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._paths: dict[Module | None, str | None] = {None: _NO_PATH}
        self._by_pc: dict[int, str | None] = {}
        self._has_blocks: dict[int, bool] = {}
        self._unchanged: dict[str, bool] = {}
        self._same_build: dict[tuple[str, int, int], bool] = {}

    def cover(self, pc: int) -> bool:
        """Whether GDB knows the file that holds `pc`.

        It is also true outside any module, where a JIT may have registered its code with GDB.
        """
        return self._path_at(pc) is not None

    def can_unwind(self, pc: int) -> bool:
        """GDB reads a file's unwind tables when it first needs them, and by then the file may be gone."""
        path = self._by_pc[pc] if pc in self._by_pc else self._path_at(pc)
        if not path:
            return path is not None
        if path not in self._unchanged:
            self._unchanged[path] = self._is_unchanged(path, self._target.module_at(pc))
        return self._unchanged[path]

    def has_debug_info(self, pc: int) -> bool:
        if pc not in self._has_blocks:
            try:
                block = gdb.selected_inferior().progspace.block_for_pc(pc)
            except RuntimeError:
                block = None
            self._has_blocks[pc] = block is not None
        return self._has_blocks[pc]

    def look_again(self) -> None:
        """Files may be deleted or replaced at any time."""
        self._unchanged.clear()

    def _path_at(self, pc: int) -> str | None:
        if pc not in self._by_pc:
            module = self._target.module_at(pc)
            if module is not None and module not in self._paths:
                self._paths[module] = _loaded_path(module, pc)
            self._by_pc[pc] = self._paths[module]
        return self._by_pc[pc]

    def _is_unchanged(self, path: str, module: Module | None) -> bool:
        try:
            status = os.stat(path)
            key = (path, status.st_ino, status.st_mtime_ns)
            if key not in self._same_build:
                self._same_build[key] = module is None or Elf.open(path).build_id == module.build_id
        except (OSError, TargetError) as error:
            dropped(error)
            return False
        return self._same_build[key]


def _loaded_path(module: Module, pc: int) -> str | None:
    """The path under which GDB has loaded a module.

    None if GDB has not loaded the module's file at this address.
    """
    if isinstance(module, SecondMapping):
        return None
    objfiles = gdb.objfiles()
    if module.build_id:
        paths = [path_of(each.owner or each) for each in objfiles if each.build_id == module.build_id.hex()]
    else:
        own_name = os.path.basename(os.path.realpath(module.file.path)) if module.file else module.name
        paths = [
            path for path in map(path_of, objfiles) if os.path.basename(os.path.realpath(path)) == own_name
        ]
        if not paths and (library := gdb.solib_name(pc)):
            paths = [library]
    if not paths:
        return None
    return paths[0] if paths[0].startswith("/") else _NO_PATH
