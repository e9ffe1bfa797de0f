"""Whether a file on this machine is the one that the target loaded."""

from __future__ import annotations

from collections.abc import Sequence

from mixbt.formats.elf.dynamic import DT_DEBUG, DynamicSymbols
from mixbt.formats.elf.file import PF_W, PF_X, PT_DYNAMIC, SHT_NOBITS, Elf, Segment
from mixbt.model.arch import Arch
from mixbt.model.errors import TargetError
from mixbt.model.log import dropped
from mixbt.process.image import Image, Read, link_base, link_end
from mixbt.process.maps import find_mapping
from mixbt.process.source import Mapping
from mixbt.process.sources.registers import REGISTER_SETS


def lacks_code(file: Elf) -> bool:
    """True of a separate debug file, which has its library's build ID but not its bytes."""
    # A short code segment alone proves nothing: ArkCompiler pads those of its .an files.
    short = [load for load in file.loads if load.flags & PF_X and load.file_size < load.memory_size]
    text = file.section(".text") if short else None
    return text.type == SHT_NOBITS if text else any(not load.file_size for load in short)


def unusable(file: Elf, arch: Arch) -> str | None:
    registers = REGISTER_SETS.get(file.machine)
    if registers is None or registers.arch != arch or file.bits != 8 * arch.pointer_size:
        return "it is for another architecture"
    if not file.loads or lacks_code(file):
        return "it holds no code"
    if any(load.file_size and load.offset + load.file_size > len(file.data) for load in file.loads):
        return "it is truncated"
    return None


def differs_in_build_id(file: Elf, build_id: bytes | None) -> str | None:
    found = f"its build ID is {file.build_id.hex()}" if file.build_id else "it has no build ID"
    return None if file.build_id == build_id else found


def differs_from_image(file: Elf, image: Image, read: Read) -> str | None:
    if image.build_id:
        return differs_in_build_id(file, image.build_id)
    if _placement(file.loads) != _placement(image.loads):
        return "its segments differ"
    return _differs_in_memory(file, image.bias, read)


def differs_from_mappings(file: Elf, first: Mapping, mappings: Sequence[Mapping], read: Read) -> str | None:
    """All that can be checked when the target's copy of the file's header is lost."""
    bias = first.start - link_base(file.loads)
    for load in () if first.is_outline else file.loads:
        for inside in (0, load.file_size - 1) if load.file_size else ():
            if not _maps(find_mapping(mappings, bias + load.address + inside), first.path, load, bias):
                return "its segments differ from the target's mappings"
    return _differs_in_memory(file, bias, read)


def is_loaded(image: Image, first: Mapping, mappings: Sequence[Mapping]) -> bool:
    """Whether the mappings are those of a loader, not those of a program that merely reads the file."""
    stored = [load for load in image.loads if load.file_size]
    if len(stored) < 2 or "x" in (first.permissions or ""):
        return True
    last = find_mapping(mappings, image.bias + stored[-1].address)
    return last is not first and _maps(last, first.path, stored[-1], image.bias)


def is_part_of(mapping: Mapping, image: Image) -> bool:
    """Whether the mapping lies where the image has that part of its file."""
    is_inside = image.start < mapping.start < image.bias + link_end(image.loads)
    return is_inside and any(_maps(mapping, mapping.path, load, image.bias) for load in image.loads)


def _maps(mapping: Mapping | None, path: str, load: Segment, bias: int) -> bool:
    if mapping is None or mapping.path != path:
        return False
    return mapping.start - mapping.offset == bias + load.address - load.offset


def _placement(loads: Sequence[Segment]) -> list[tuple[int, int]]:
    return [(load.address, load.memory_size) for load in loads]


def _differs_in_memory(file: Elf, bias: int, read: Read) -> str | None:
    """Cores keep the dynamic section, since the loader writes to it. It lists many addresses and sizes."""
    segment = file.segment(PT_DYNAMIC)
    if segment is None or not segment.flags & PF_W:
        return None
    try:
        loaded = DynamicSymbols(read, segment.address + bias, segment.file_size, file.bits, "<").tags
        stored = file.dynamic.tags if file.dynamic else {}
    except TargetError as error:
        dropped(error)
        return None
    same = all(tag == DT_DEBUG or loaded.get(tag) in (value, value + bias) for tag, value in stored.items())
    return None if same else "its dynamic section differs"
