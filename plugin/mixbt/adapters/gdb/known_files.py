"""Which of the target's modules GDB has the right file for.

It lacks them all if the program is absent or deleted, and takes a library of another build for the target's
own. In such code it would unwind by guesswork, and give no name or a wrong one.
"""

import os

import gdb

from mixbt.adapters.gdb.output import path_of
from mixbt.process.modules import Module
from mixbt.process.target import Target


class KnownFiles:
    """Lasts until a library is loaded or unloaded."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._verdicts: dict[Module | None, bool] = {None: True}
        self._by_pc: dict[int, bool] = {}

    def cover(self, pc: int) -> bool:
        """Also true outside any module, where a JIT may have registered its code with GDB."""
        verdict = self._by_pc.get(pc)
        if verdict is None:
            module = self._target.module_at(pc)
            if module is not None and module not in self._verdicts:
                self._verdicts[module] = _is_loaded(module, pc)
            verdict = self._by_pc[pc] = self._verdicts[module]
        return verdict


def _is_loaded(module: Module, pc: int) -> bool:
    objfiles = gdb.objfiles()
    if module.build_id:
        return any(objfile.build_id == module.build_id.hex() for objfile in objfiles)
    names = {os.path.basename(os.path.realpath(path_of(objfile))) for objfile in objfiles}
    own_name = os.path.basename(os.path.realpath(module.file.path)) if module.file else module.name
    return own_name in names or gdb.solib_name(pc) is not None
