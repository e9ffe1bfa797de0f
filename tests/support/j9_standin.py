"""Builds a code-free ELF file that names and unwinds the C frames which an OpenJ9 capture recorded.

The captures hold no library. JIT code and `c_cInterpreter` get no unwind rule: those are the plugin's work.
"""

import struct
from collections import defaultdict
from itertools import pairwise

SIGNAL_FRAME = "<signal handler called>"
NO_TABLE = "c_cInterpreter"
UNNAMED = "unnamed"

RSP, RIP = 7, 16
# Where the kernel's ucontext keeps the interrupted rsp and rip, from the stack pointer of its trampoline.
SIGNAL_RSP, SIGNAL_RIP = 160, 168
DW_CFA_UNDEFINED, DW_CFA_DEF_CFA, DW_CFA_DEF_CFA_EXPRESSION, DW_CFA_EXPRESSION = 0x07, 0x0C, 0x0F, 0x10
DW_OP_DEREF, DW_OP_CONST8U, DW_OP_MUL, DW_OP_PLUS, DW_OP_EQ, DW_OP_LIT0, DW_OP_BREG7 = (
    6,
    14,
    30,
    34,
    41,
    48,
    119,
)
RIP_UNDER_CFA = bytes((0x80 | RIP, 1))
SHT_PROGBITS, SHT_SYMTAB, SHT_STRTAB, SHT_NOBITS = 1, 2, 3, 8
HEADER_SIZE, SEGMENT_SIZE, SECTION_SIZE, SYMBOL_SIZE = 64, 56, 64, 24


def symbol_name(frame):
    """Without a C++ parameter list, which debuggers would each respell."""
    if frame["name"] == SIGNAL_FRAME:
        return "__restore_rt"
    return (frame["name"] or UNNAMED).partition("(")[0].replace("::", "_")


def standin(threads):
    """The bytes of the file, from the `threads` of an expected.json."""
    frames_at, callers_at = {}, defaultdict(dict)
    for thread in threads:
        frames = thread.get("native") or []
        interrupted = True
        for frame, caller in pairwise([*frames, None]):
            pc, sp = int(frame["pc"], 16), int(frame["sp"], 16)
            if frame["module"]:
                # Debuggers look a return address up one byte back, but a signal trampoline as it is.
                for address in (pc,) if interrupted else (pc - 1, pc):
                    frames_at[address] = frame
                    callers_at[address][sp] = caller and int(caller["sp"], 16)
            interrupted = frame["name"] == SIGNAL_FRAME
    spans = _runs(frames_at)
    rules = [
        (start, size, frames_at[start]["name"] == SIGNAL_FRAME, callers_at[start])
        for start, size in spans
        if frames_at[start]["name"] != NO_TABLE
    ]
    return _elf([(start, size, symbol_name(frames_at[start])) for start, size in spans], _debug_frame(rules))


def _runs(frames_at):
    spans = []
    for address in sorted(frames_at):
        if address - 1 in frames_at and frames_at[address - 1]["pc"] == frames_at[address]["pc"]:
            spans[-1] = (spans[-1][0], spans[-1][1] + 1)
        else:
            spans.append((address, 1))
    return spans


def _leb(value):
    return bytes((value & 0x7F | 0x80,)) + _leb(value >> 7) if value > 0x3F else bytes((value,))


def _block(data):
    return _leb(len(data)) + data


def _program(is_signal, callers):
    if is_signal:
        cfa = bytes((DW_OP_BREG7, *_leb(SIGNAL_RSP), DW_OP_DEREF))
        rip = bytes((DW_OP_BREG7, *_leb(SIGNAL_RIP)))
        return bytes((DW_CFA_DEF_CFA_EXPRESSION, *_block(cfa), DW_CFA_EXPRESSION, RIP, *_block(rip)))
    if None in callers.values():
        return bytes((DW_CFA_DEF_CFA, RSP, 8, DW_CFA_UNDEFINED, RIP))
    sizes = {caller - sp for sp, caller in callers.items()}
    if len(sizes) == 1:
        return bytes((DW_CFA_DEF_CFA, RSP, *_leb(*sizes))) + RIP_UNDER_CFA
    # A function that uses alloca: the sum, over its activations, of (rsp == theirs) * their CFA.
    term = struct.Struct("<BBBQBBQBB")
    cfa = bytes((DW_OP_LIT0,)) + b"".join(
        term.pack(DW_OP_BREG7, 0, DW_OP_CONST8U, sp, DW_OP_EQ, DW_OP_CONST8U, caller, DW_OP_MUL, DW_OP_PLUS)
        for sp, caller in callers.items()
    )
    return bytes((DW_CFA_DEF_CFA_EXPRESSION, *_block(cfa))) + RIP_UNDER_CFA


def _debug_frame(rules):
    def record(body):
        body += bytes(-(len(body) + 4) % 8)
        return struct.pack("<I", len(body)) + body

    start = bytes((DW_CFA_DEF_CFA, RSP, 8)) + RIP_UNDER_CFA
    plain, signal = (record(b"\xff" * 4 + b"\1" + mark + b"\0\1\x78\x10" + start) for mark in (b"", b"S"))
    return (
        plain
        + signal
        + b"".join(
            record(struct.pack("<IQQ", len(plain) * is_signal, address, size) + _program(is_signal, callers))
            for address, size, is_signal, callers in rules
        )
    )


def _elf(functions, debug_frame):
    texts = []
    for start, size, _ in functions:
        # One section for each library, more or less, so that none takes in the JIT's code.
        if texts and start - texts[-1][1] < 1 << 16:
            texts[-1][1] = start + size
        else:
            texts.append([start, start + size])
    strings = bytearray(b"\0")

    def intern(text):
        strings.extend(text.encode() + b"\0")
        return len(strings) - len(text.encode()) - 1

    symbols = bytes(SYMBOL_SIZE)
    for start, size, name in functions:
        section = next(index for index, (_, end) in enumerate(texts, 1) if start < end)
        symbols += struct.pack("<IBBHQQ", intern(name), 0x12, 0, section, start, size)
    names = {name: intern(name) for name in (".text", ".debug_frame", ".symtab", ".strtab")}

    offset = HEADER_SIZE + SEGMENT_SIZE * len(texts)
    segments = b"".join(struct.pack("<IIQQQQQQ", 1, 5, offset, a, a, 0, b - a, 1) for a, b in texts)
    section = struct.Struct("<IIQQQQIIQQ")
    sections = [bytes(SECTION_SIZE)]
    sections += [section.pack(names[".text"], SHT_NOBITS, 6, a, offset, b - a, 0, 0, 1, 0) for a, b in texts]
    string_table = len(texts) + 3
    body = b""
    for name, kind, data, link, info, entry in (
        (".debug_frame", SHT_PROGBITS, debug_frame, 0, 0, 0),
        (".symtab", SHT_SYMTAB, symbols, string_table, 1, SYMBOL_SIZE),
        (".strtab", SHT_STRTAB, bytes(strings), 0, 0, 0),
    ):
        sections.append(
            section.pack(names[name], kind, 0, 0, offset + len(body), len(data), link, info, 1, entry)
        )
        body += data + bytes(-len(data) % 8)
    sizes = (HEADER_SIZE, SEGMENT_SIZE, len(texts), SECTION_SIZE, len(sections), string_table)
    header = struct.pack("<HHIQQQI6H", 2, 62, 1, 0, HEADER_SIZE, offset + len(body), 0, *sizes)
    return b"\x7fELF\2\1\1".ljust(16, b"\0") + header + segments + body + b"".join(sections)
