"""The mapped files of a core that does not list them, such as qemu-user's: from the dynamic linker's list."""

import os
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Protocol

from mixbt.formats.elf.dynamic import DT_DEBUG, DynamicSymbols
from mixbt.formats.elf.file import ET_EXEC, PT_DYNAMIC, PT_INTERP, Elf, Segment
from mixbt.model.arch import PAGE
from mixbt.model.errors import TargetError
from mixbt.model.log import dropped, dropping
from mixbt.process.files import under_roots
from mixbt.process.maps import path_text
from mixbt.process.memory import Memory
from mixbt.process.source import Mapping, ObjectFile, Source
from mixbt.process.sources.core.notes import AT_BASE, AT_ENTRY, AT_EXECFN, AT_SYSINFO_EHDR, CoreNotes

if TYPE_CHECKING:
    from mixbt.process.sources.core.minidump import MinidumpContents

MAX_LIBRARIES = 10_000


class _Core(Source, Protocol):
    """What is needed here of a core."""

    @property
    def notes(self) -> "CoreNotes | MinidumpContents": ...

    @property
    def loaded_files(self) -> Sequence[ObjectFile]: ...


def files_from_link_map(core: _Core, report: Callable[[str], None]) -> list[Mapping]:
    memory = Memory(core.read, PAGE, pointer_size=core.arch.pointer_size)
    auxv = core.notes.auxv
    name = _string(memory, auxv.get(AT_EXECFN, 0)) or core.notes.command.partition(" ")[0]
    given = (object_file.path for object_file in core.object_files()[:1])
    program = next(_open_all(chain(given, under_roots(core.roots, name))), None)
    bias = auxv.get(AT_ENTRY, 0) - program.header.entry if program else 0
    is_misplaced = program and (bias % PAGE or (bias and program.header.type == ET_EXEC))
    if program is None or AT_ENTRY not in auxv or is_misplaced:
        wrong = f", and {program.path} is not it" if program and AT_ENTRY in auxv else ""
        report(f"the core lists no files, so its program ({name}) is needed{wrong}; name it with --exe")
        return []
    mappings = list(_mappings(name or program.path, program.loads, bias))
    with dropping(TargetError):
        for path, library_bias, dynamic in _libraries(memory, program, bias, auxv):
            for file in _open_all(_copies(core, path)):
                if (segment := file.segment(PT_DYNAMIC)) and segment.address + library_bias == dynamic:
                    mappings += _mappings(path, file.loads, library_bias)
                    break
            else:
                # Without the file, all that is known is that it reaches its dynamic section.
                mappings.append(Mapping(library_bias, dynamic - dynamic % PAGE, None, path))
    return mappings


def _copies(core: _Core, path: str) -> Iterator[str]:
    name = os.path.basename(path)
    yield from (loaded.path for loaded in core.loaded_files if os.path.basename(loaded.path) == name)
    yield from under_roots(core.roots, path)


def _open_all(paths: Iterator[str]) -> Iterator[Elf]:
    for path in paths:
        with dropping(TargetError):
            yield Elf.open(path)


def _string(memory: Memory, address: int) -> str:
    try:
        return path_text(memory.terminated(address))
    except TargetError as error:
        dropped(error)
        return ""


def _mappings(path: str, loads: Sequence[Segment], bias: int) -> Iterator[Mapping]:
    for load in loads:
        start, end = bias + load.address, bias + load.address + load.file_size
        yield Mapping(start - start % PAGE, end + -end % PAGE, None, path, max(0, load.offset - start % PAGE))


def _libraries(
    memory: Memory, program: Elf, bias: int, auxv: dict[int, int]
) -> Iterator[tuple[str, int, int]]:
    """The path, bias and dynamic section of each."""
    segment, interpreter = program.segment(PT_DYNAMIC), program.segment(PT_INTERP)
    if segment is None:
        return
    tags = DynamicSymbols(memory.read, bias + segment.address, segment.file_size, program.bits, "<").tags
    # The second field of struct r_debug, and the first four of struct link_map, in glibc's elf/link.h.
    entry = memory.pointer(tags.get(DT_DEBUG, 0) + memory.pointer_size)
    seen: set[int] = set()
    while entry and entry not in seen and len(seen) < MAX_LIBRARIES:
        seen.add(entry)
        library_bias, name, dynamic, entry = memory.pointers(entry, 4)
        path = _string(memory, name)
        if not path and interpreter and library_bias == auxv.get(AT_BASE):
            # The linker's own name lies in the program's text, which the core leaves out.
            path = path_text(program.read(interpreter.address, interpreter.file_size).rstrip(b"\0"))
        # qemu relocates its vDSO itself, and so leaves it no bias.
        is_vdso = auxv.get(AT_SYSINFO_EHDR) in (library_bias, dynamic - dynamic % PAGE)
        if path and library_bias != bias and not is_vdso:
            yield path, library_bias, dynamic
