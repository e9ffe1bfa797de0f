"""Finds a CPython that has been started, with its release and its offsets."""

from __future__ import annotations

from typing import NamedTuple

from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.process.memory import Memory
from mixbt.process.modules import Module
from mixbt.process.target import Target
from mixbt.runtimes.python.layout.releases import DEBUG_OFFSETS, SHARED, TABLES, Offsets

_COOKIE = b"xdebugpy"
# Words at the start of the debug offsets, the same in every release that has them.
_FREE_THREADED, _FIRST_OFFSET, _INTERPRETERS = 2, 3, 5
_TYPE_IS_READY = 1 << 12
_FINAL = 0xF0
_READ = f"3.{min(TABLES)} to 3.{max(TABLES)}"


class Build(NamedTuple):
    """The CPython of one process."""

    module: Module
    state: int
    """The address of `_PyRuntime`."""
    minor: int
    version: str
    offsets: Offsets


def find_build(target: Target) -> Build | None:
    """The build of CPython that is in the target.

    None unless a CPython has been started. TargetError for one that cannot be read.
    """
    memory = target.memory
    # A program may link the interpreter statically, and still load the library for an extension's sake.
    holders = (module for module in target.modules if module is target.program or "python" in module.name)
    module = next(
        (each for each in holders if each.exported("Py_GetVersion") and _is_started(memory, each)), None
    )
    if module is None:
        return None
    state, numbered = module.exported("_PyRuntime"), module.exported("Py_Version")
    if numbered is not None:
        level, micro, minor, major = memory.read(numbered, 4)
        version = f"{major}.{minor}.{micro}"
        if major != 3 or minor not in TABLES:
            raise TargetError(f"this is CPython {version}, and only {_READ} can be read")
        if level != _FINAL:
            raise TargetError(f"this is a prerelease of CPython {version}, whose layouts are not known")
    elif module.exported("Py_NewRef"):
        # This function came with 3.10, and the number with 3.11.
        minor, version = 10, "3.10"
    else:
        raise TargetError(f"this CPython is older than 3.10, and only {_READ} can be read")
    if state is None:
        raise TargetError(f"{module.name} does not export _PyRuntime")
    tables = [SHARED, TABLES[minor]]
    if minor in DEBUG_OFFSETS:
        tables.append(_debug_offsets(memory, state, minor, version))
    structures = {structure for table in tables for structure in table}
    offsets = {
        structure: {name: offset for table in tables for name, offset in table.get(structure, {}).items()}
        for structure in structures
    }
    return Build(module, state, minor, version, offsets)


def _is_started(memory: Memory, module: Module) -> bool:
    state, type_type = module.exported("_PyRuntime"), module.exported("PyType_Type")
    if state and memory.read(state, len(_COOKIE)) == _COOKIE:
        return memory.u64(state + memory.u64(state + _INTERPRETERS * WORD)) != 0
    return type_type is not None and bool(memory.u64(type_type + SHARED["type"]["flags"]) & _TYPE_IS_READY)


def _debug_offsets(memory: Memory, state: int, minor: int, version: str) -> Offsets:
    if memory.read(state, len(_COOKIE)) != _COOKIE:
        raise TargetError(f"this CPython {version} has no debug offsets")
    if memory.u64(state + _FREE_THREADED * WORD):
        raise TargetError(f"this is a free-threaded build of CPython {version}")
    offsets: Offsets = {}
    at = state + _FIRST_OFFSET * WORD
    for group in DEBUG_OFFSETS[minor]:
        structure, names = group.split(":")
        words = memory.words(at, len(names.split()))
        offsets[structure] = {name: word for name, word in zip(names.split(), words) if name != "-"}
        at += len(words) * WORD
    return offsets
