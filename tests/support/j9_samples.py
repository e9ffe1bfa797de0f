"""Makes and reads OpenJ9's formats, for tests and fuzzing."""

import struct

from mixbt.formats.j9 import slot_types
from mixbt.formats.j9.ddr import Blob
from mixbt.formats.j9.jit_maps import map_entries
from mixbt.formats.j9.slot_types import spell
from mixbt.formats.j9.verifier_maps import map_frames
from mixbt.formats.reader import ByteReader

LINES = bytes.fromhex("8012 09 c12dc1 e003002923 e10300aadb e009005824")
STACK_MAP = bytes.fromhex("0004 fd0008 0401 25 fa0005 ff0001 0003 06 070002 090001 0002 080007 05")
JIT_MAPS = bytes.fromhex("1000 fc7f0100 00000000 02000080 04 01020103 85 01" + "2000 05800200")
WIDE_CODE = bytes.fromhex(
    "d9 0201 00  d5 0201 0403 00  e7 00 b9 0700  aa 10000000 01000000 01000000 f1ffffff  a7 fdff e5"
)


def blob():
    strings = b"".join(struct.pack("<H", len(text)) + text for text in (b"Pair", b"b", b"MAX"))
    structures = struct.pack("<5I", 0, 0xFFFFFFFF, 16, 1, 1) + struct.pack("<3IIQ", 6, 6, 8, 9, 1 << 40)
    return struct.pack("<I4B3I", 1, 1, 8, 1, 0, len(structures), len(strings), 1) + structures + strings


def read_blob(content):
    parsed = Blob(content)
    return parsed.size("Pair"), parsed.offset("Pair", "b"), parsed.constants("Pair")


def read_stack_map(content):
    frames = map_frames(content, [(slot_types.FLOAT,)], lambda _: "[La/B;", lambda bci: f"made{bci}")
    return [(bci, spell(sum(local, ())), spell(sum(stack, ()))) for bci, local, stack in frames]


def read_jit_maps(content):
    return list(map_entries(ByteReader(content), 2, 1, wide_offsets=False, internal_pointers=True))
