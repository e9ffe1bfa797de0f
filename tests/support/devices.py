"""Puts files and cores in the forms that an OpenHarmony device gives them."""

import struct
import zipfile

from mixbt.formats.elf import file as elf
from mixbt.process.sources.core.source import CoreSource

PACKAGE = "/data/storage/el1/bundle/entry.hap"
FIRST_MEMBER = 4096
NT_PRSTATUS, NT_PRPSINFO, NT_AUXV, NT_FILE, NT_ARM_PAC_MASK = 1, 3, 6, 0x46494C45, 0x406


def write_package(path, name, content, compression=zipfile.ZIP_STORED):
    """Its one member starts at FIRST_MEMBER."""
    path.parent.mkdir(parents=True, exist_ok=True)
    entry, padding = zipfile.ZipInfo(name), FIRST_MEMBER - 30 - len(name) - 4
    entry.extra = struct.pack("<HH", 0xD935, padding) + bytes(padding)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(entry, content, compression)


def on_device(mapping):
    """Bytecode lies in the package."""
    if mapping.path.endswith(".abc"):
        return mapping._replace(permissions="r", path=PACKAGE, offset=FIRST_MEMBER)
    return (
        mapping._replace(path=f"/system/lib64/{mapping.path.rpartition('/')[2]}") if mapping.path else mapping
    )


def _note(owner, kind, data):
    return struct.pack("<III8s", len(owner) + 1, len(data), kind, owner) + data + bytes(-len(data) % 4)


def write_as_processdump(core, path, rename=on_device):
    """With whole segments that are not aligned, offsets of files in bytes, and no thread pointers."""
    file = elf.Elf.open(str(core.path))
    area = file.segment(elf.PT_NOTE)
    notes = b""
    for _, kind, data in elf.parse_notes(file.data[area.offset : area.offset + area.file_size], "<"):
        if kind in (NT_PRSTATUS, NT_PRPSINFO, NT_AUXV):
            notes += _note(b"CORE", kind, data)
        if kind == NT_PRSTATUS and file.machine == "EM_AARCH64":
            notes += _note(b"LINUX", NT_ARM_PAC_MASK, struct.pack("<QQ", *[0xFFFF << 48] * 2))
    files = [rename(each) for each in CoreSource(str(core.path)).notes.files]
    listing = struct.pack("<QQ", len(files), 1)
    listing += b"".join(struct.pack("<QQQ", each.start, each.end, each.offset) for each in files)
    notes += _note(b"CORE", NT_FILE, listing + b"".join(each.path.encode() + b"\0" for each in files))
    loads = [load for load in file.loads if load.file_size]
    position = 64 + 56 * (len(loads) + 1)
    headers, body = (
        struct.pack("<IIQQQQQQ", elf.PT_NOTE, 4, position, 0, 0, len(notes), 0, 1),
        bytearray(notes),
    )
    for load in loads:
        place = (position + len(body), load.address, 0, load.file_size, load.file_size)
        headers += struct.pack("<IIQQQQQQ", elf.PT_LOAD, load.flags, *place, 1)
        body += file.data[load.offset : load.offset + load.file_size]
    header = file.data[:32] + struct.pack("<QQIHHH6x", 64, 0, 0, 64, 56, len(loads) + 1)
    path.write_bytes(header + headers + body)
    return core._replace(path=path)
