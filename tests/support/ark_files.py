"""Writes ArkCompiler's files, for the cases that no capture holds."""

import json
import struct
import zipfile
import zlib
from typing import NamedTuple

from mixbt.formats.ark.stack_maps import Encoding
from mixbt.model.arch import X86_64
from mixbt.process.source import Mapping

FP, SP = 6, 7
LOCALS = 2
PACKAGE_BASE = 0x10000
BASE64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"


def uleb(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + uleb(value >> 7)


def sleb(value):
    return bytes([value & 0x7F]) if -0x40 <= value < 0x40 else bytes([value & 0x7F | 0x80]) + sleb(value >> 7)


def u32(*values):
    return struct.pack(f"<{len(values)}I", *values)


class Method(NamedTuple):
    name: str
    # (bytecode offset, line, column), the last two from 1.
    rows: tuple = ((0, 1, 1),)
    # Each name with its register.
    variables: tuple = ()
    code: bytes = bytes(64)


class Abc(NamedTuple):
    data: bytes
    # By raw name: the method id and the offset of its code.
    methods: dict


def abc(methods, file="app.js", record="app"):
    data = bytearray(60)

    def add(piece):
        data.extend(piece)
        return len(data) - len(piece)

    def string(text):
        halves = struct.unpack(f"<{len(units := text.encode('utf-16-le')) // 2}H", units)
        stored = "".join(map(chr, halves)).encode("utf-8", "surrogatepass")
        return add(uleb(len(halves) << 1 | text.isascii()) + stored + b"\0")

    file_offset = string(file)
    programs, items = [], []
    for method in methods:
        program, pool = bytearray([9]), bytearray(uleb(file_offset))
        for name, register in method.variables:
            program += b"\3" + sleb(register)
            pool += uleb(string(name)) + uleb(0)
        pc, line = 0, -1
        for offset, row_line, column in method.rows:
            program += bytes([1, 2, 16, 11])
            pool += uleb(offset - pc) + sleb(row_line - 1 - line) + uleb(column - 1)
            pc, line = offset, row_line - 1
        debug = add(uleb(0xFFFFFFFF) + uleb(0) + uleb(len(pool)) + pool + uleb(len(programs)))
        programs.append(add(program + b"\0"))
        code = add(uleb(LOCALS) + uleb(5) + uleb(len(method.code)) + uleb(0))
        items.append((method.name, code, add(method.code), debug, string(method.name)))
    class_offset = string(f"L{record};")
    add(u32(0) + uleb(1) + uleb(1) + uleb(len(methods)) + b"\2\0\0")
    add(struct.pack("<HHI", 0, 0, file_offset) + uleb(1) + b"\1" + sleb(-300) + b"\0")
    places = {}
    for name, code, start, debug, name_offset in items:
        head = struct.pack("<HHI", 0, 0, name_offset) + uleb(8)
        places[name] = add(head + b"\1" + u32(code) + b"\2\0\5" + u32(debug) + b"\0"), start
    classes, program_index = add(u32(class_offset)), add(u32(*programs))
    regions = add(u32(0, len(data) + 40, 1, classes, *[0] * 6))
    tables = u32(len(data), 0, 0, 1, classes, len(programs), program_index, 0, 0, 1, regions)
    data[12:60] = bytes([12, 0, 6, 0]) + tables
    data[:12] = b"PANDA\0\0\0" + u32(zlib.adler32(data[12:]))
    return Abc(bytes(data), places)


def vlq(number):
    number = -number << 1 | 1 if number < 0 else number << 1
    text = ""
    while number >= 32:
        text += BASE64[number & 31 | 32]
        number >>= 5
    return text + BASE64[number]


def source_map(source, positions):
    """`positions` leads from each generated (line, column) to the original one, all from 1."""
    lines = [[] for _ in range(max(positions)[0])]
    last_line = last_column = 1
    previous = (0, 1)
    for (line, column), (to_line, to_column) in sorted(positions.items()):
        step = column - (previous[1] if previous[0] == line else 1)
        lines[line - 1].append("".join(map(vlq, (step, 0, to_line - last_line, to_column - last_column))))
        previous, last_line, last_column = (line, column), to_line, to_column
    return {"version": 3, "sources": [source], "names": [], "mappings": ";".join(map(",".join, lines))}


def hap(path, image, maps=None):
    """Returns where the image lies in the package, which is not at the start of a page."""
    with zipfile.ZipFile(path, "w") as package:
        package.writestr("module.json", "PANDA\0\0\0" + " " * 20001)
        package.writestr("ets/modules.abc", image)
        if maps is not None:
            package.writestr("ets/sourceMaps.map", json.dumps(maps, indent=2), zipfile.ZIP_DEFLATED)
    return path.read_bytes().index(image)


class Package:
    """The source of a target that has only mapped a package's bytecode."""

    arch, live, roots, block_size = X86_64, False, ("",), 1

    def __init__(self, path, image):
        self._path, self._image = str(path), image

    def read(self, address, size):
        return self._image[address - PACKAGE_BASE :][:size].ljust(size, b"\0")

    def mappings(self):
        return [Mapping(PACKAGE_BASE, PACKAGE_BASE + len(self._image), "r", self._path)]

    def problems(self):
        return []


class CallSite(NamedTuple):
    offset: int
    # (base, derived), each a (register, offset).
    pairs: tuple = ()
    # (id, a constant or a (register, offset))
    deopts: tuple = ()


def stack_maps(sites, encoding):
    fixed = encoding is Encoding.FIXED

    def location(place, own_base=False):
        register, offset = place
        if fixed:
            return struct.pack("<Hi", register, offset)
        return sleb(
            (offset << 1 if encoding is Encoding.PAIRED else offset | 2 * own_base) | (register == SP)
        )

    def deopt(identifier, value):
        if isinstance(value, tuple):
            return (struct.pack("<iB", identifier, 3) if fixed else sleb(identifier << 1 | 1)) + location(
                value
            )
        if not fixed:
            return sleb(identifier << 1) + sleb(value)
        small = -(1 << 31) <= value < 1 << 31
        return struct.pack("<iBi" if small else "<iBq", identifier, 4 if small else 5, value)

    header_size, site_size = (16, 20) if fixed else (8, 16)
    start = header_size + site_size * len(sites)
    heads = body = b""
    for site in sorted(sites):
        slots = []
        for base, derived in site.pairs:
            alone = encoding is Encoding.FLAGGED and base == derived
            slots += [location(base, True)] if alone else [location(base), location(derived)]
        slots_at = start + len(body)
        body += b"".join(slots)
        deopts_at, deopt_count = start + len(body), 2 * len(site.deopts)
        body += b"".join(deopt(*entry) for entry in site.deopts)
        if fixed:
            heads += u32(site.offset, slots_at, len(slots), deopts_at, deopt_count)
        else:
            heads += struct.pack("<IIIHH", site.offset, slots_at, deopts_at, len(slots), deopt_count)
    return u32(start + len(body), len(sites), *((16, start - 20) if fixed else ())) + heads + body


class Function(NamedTuple):
    name: str
    method_id: int
    offset: int
    size: int = 256
    saved: tuple = ((3, -48),)


VERSIONS = {"4.0": 0x04000004, "4.1": 0x04000005, "5.1": 0x04000104, "6.0": 0x04000107}
ENCODINGS = dict.fromkeys(VERSIONS, Encoding.PAIRED) | {"3.2": Encoding.FIXED, "6.0": Encoding.FLAGGED}
TEXT = 4096
CONSTANTS_SIZE = 24


def _entry(function, module, release):
    pairs = b"".join(struct.pack("<ii", *pair) for pair in function.saved).ljust(256, b"\0")
    head = struct.pack("<Q4xII", function.offset, function.method_id, module)
    tail = u32(16, function.size, len(function.saved)) + pairs
    return head + tail if release in ("3.2", "4.0") else head + u32(0) + tail + u32(0)


def _elf_header(version, sections):
    fields = (3, 62, version, 0, 0, 64, 0, 64, 56, 0, 64, sections, max(sections - 1, 0))
    return b"\x7fELF\2\1\1".ljust(16, b"\0") + struct.pack("<HHIQQQIHHHHHH", *fields)


def an(release, modules, assembler_stubs=()):
    """The bytes and each module's text offset. `modules` are (functions, call sites)."""
    entries, firsts = b"", [0]
    for number, (functions, _) in enumerate(modules):
        entries += b"".join(_entry(function, number, release) for function in functions)
        firsts.append(firsts[-1] + len(functions))
    entries += b"".join(_entry(function, 0, release) for function in assembler_stubs)
    maps = [stack_maps(sites, ENCODINGS[release]) for _, sites in modules]
    text_size = 2048
    if release == "3.2":
        data = b"" if assembler_stubs else _elf_header(1, 0)
        data += u32(firsts[-1] + len(assembler_stubs)) + entries + u32(len(modules), 0)
        data += u32(1024) + bytes(1024) if assembler_stubs else b""
        texts = []
        for (functions, _), first, table in zip(modules, firsts, maps, strict=False):
            data += u32(2) + b"\1" + u32(CONSTANTS_SIZE) + bytes(CONSTANTS_SIZE) + b"\6" + u32(text_size)
            texts.append(len(data))
            data += bytes(text_size) + u32(len(table)) + table + u32(first, len(functions))
        return data, texts

    texts = [TEXT + 4096 * number + (32 if assembler_stubs else 0) for number in range(len(modules))]
    sections = {".text": bytes(4096 * len(modules))}
    placed = [
        (text, function)
        for text, (functions, _) in zip(texts, modules, strict=True)
        for function in functions
    ]
    if assembler_stubs:
        placed += [(TEXT + len(sections[".text"]), function) for function in assembler_stubs]
        sections |= {".ark_asmstub": bytes(1024), ".ark_moduleinfo": b""}
        for (functions, _), first, table in zip(modules, firsts, maps, strict=False):
            old, new = (
                (CONSTANTS_SIZE, text_size, len(table), 0),
                (CONSTANTS_SIZE, 8, text_size, len(table), 0, 0),
            )
            sections[".ark_moduleinfo"] += u32(first, len(functions), *(old if release == "4.0" else new))
    strings, symbols = b"\0", bytes(24)
    for text, function in placed:
        symbols += struct.pack("<IBBHQQ", len(strings), 0x12, 0, 1, text + function.offset, function.size)
        strings += function.name.encode() + b"\0"
    sections |= {
        ".strtab": strings,
        ".symtab": symbols,
        ".ark_funcentry": entries,
        ".ark_stackmaps": b"".join(maps),
    }
    sections[".shstrtab"] = names = "\0".join(["", *sections, ".shstrtab", ""]).encode()
    headers, body = bytes(64), b""
    for name, content in sections.items():
        place = TEXT + len(body)
        headers += struct.pack(
            "<IIQQQQ24x", names.index(f"{name}\0".encode()), 1, 2, place, place, len(content)
        )
        body += content
    return (_elf_header(VERSIONS[release], len(sections) + 1) + headers).ljust(TEXT, b"\0") + body, texts
