"""Opens the unwind tables and stack maps of an ELF file. Addresses are link addresses."""

from __future__ import annotations

from typing import TYPE_CHECKING

from mixbt.formats.dwarf.call_frames import DEBUG_FRAME, EH_FRAME, CallFrames
from mixbt.formats.elf.file import PT_ARM_EXIDX, PT_GNU_EH_FRAME, PT_GNU_SFRAME, Elf
from mixbt.formats.elf.symbols import relocated_addresses
from mixbt.formats.reader import Bytes
from mixbt.model.errors import TargetError

if TYPE_CHECKING:
    from mixbt.formats.elf.exidx import ExceptionIndex
    from mixbt.formats.llvm_stack_maps import LlvmStackMaps
    from mixbt.formats.sframe import SFrame


def open_eh_frame(elf: Elf) -> CallFrames | None:
    header = _segment(elf, PT_GNU_EH_FRAME)
    if header is not None:
        frames = CallFrames.from_header(*header, lambda address: _loaded_from(elf, address), elf.bits)
        if frames is not None:
            return frames
    section = _section(elf, EH_FRAME)
    return section and CallFrames(EH_FRAME, *section, elf.bits)


def open_debug_frame(elf: Elf) -> CallFrames | None:
    data = elf.section_data(DEBUG_FRAME)
    return CallFrames(DEBUG_FRAME, data, 0, elf.bits) if data else None


def open_exidx(elf: Elf) -> ExceptionIndex | None:
    found = _segment(elf, PT_ARM_EXIDX) if elf.machine == "EM_ARM" else None
    if found is None:
        return None
    from mixbt.formats.elf.exidx import ExceptionIndex

    return ExceptionIndex(*found, elf.read)


def open_sframe(elf: Elf) -> SFrame | None:
    found = _section(elf, ".sframe") or _segment(elf, PT_GNU_SFRAME)
    if found is None:
        return None
    from mixbt.formats.sframe import SFRAME, SFrame

    return SFrame(*found, relocated_addresses(elf, SFRAME) if elf.relocatable else None)


def open_llvm_stack_maps(elf: Elf) -> LlvmStackMaps | None:
    data = elf.section_data(".llvm_stackmaps")
    if not data:
        return None
    from mixbt.formats.llvm_stack_maps import LLVM_STACK_MAPS, LlvmStackMaps

    return LlvmStackMaps(data, elf.byte_order, relocated_addresses(elf, LLVM_STACK_MAPS))


def _section(elf: Elf, name: str) -> tuple[Bytes, int] | None:
    section, data = elf.section(name), elf.section_data(name)
    return (data, section.address) if section and data else None


def _segment(elf: Elf, kind: int) -> tuple[Bytes, int] | None:
    """Serves files without section headers. Removing a section leaves its segment behind, empty."""
    segment = elf.segment(kind)
    if segment is None or not segment.file_size:
        return None
    return memoryview(elf.data)[segment.offset : segment.offset + segment.file_size], segment.address


def _loaded_from(elf: Elf, address: int) -> Bytes:
    for segment in elf.loads:
        if 0 <= address - segment.address < segment.file_size:
            start = segment.offset + address - segment.address
            return memoryview(elf.data)[start : segment.offset + segment.file_size]
    raise TargetError(f"its index points at {address:#x}, outside the file")
