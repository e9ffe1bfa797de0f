"""Writes unwind rules as a `.debug_frame` section, the only form in which LLDB takes them.

One address, such as an interpreter's, may have another caller on every stack. So each value is a DWARF
expression that looks the frame up by its stack pointer (DWARF 4, sections 2.5.1, 6.4 and 7.23).
"""

from collections.abc import Iterable, Mapping, Sequence
from struct import pack
from typing import NamedTuple

from mixbt.formats.writers.elf_file import sleb, uleb
from mixbt.model.arch import WORD, Arch
from mixbt.model.frames import MachineFrame

MAX_CALLERS = 700
"""For one address: a branch in an expression reaches 32 KiB. The first ones are kept."""

_DW_CFA_UNDEFINED, _DW_CFA_DEF_CFA_EXPRESSION, _DW_CFA_VAL_EXPRESSION = b"\x07", b"\x0f", b"\x16"
_CONSTU, _DUP, _GE, _NE, _BRA, _SKIP, _BREGX = b"\x10", b"\x12", b"\x2a", b"\x2e", b"\x28", b"\x2f", b"\x92"
_CIE_ID, _CIE_VERSION = 0xFFFFFFFF, 1


class KnownCallers(NamedTuple):
    """The callers of the frames that run in a range of code, by each frame's stack pointer."""

    address: int
    size: int
    callers: Mapping[int, MachineFrame]


def debug_frame(arch: Arch, ranges: Iterable[KnownCallers]) -> bytes:
    """A frame whose stack pointer is not listed is the outermost."""
    common = pack("<IB", _CIE_ID, _CIE_VERSION) + b"\0" + uleb(1) + sleb(-WORD) + bytes([arch.return_column])
    return _entry(common) + b"".join(
        _entry(
            pack("<IQQ" if arch.pointer_size == WORD else "<III", 0, address, size)
            + _instructions(arch, callers)
        )
        for address, size, callers in ranges
    )


def _entry(body: bytes) -> bytes:
    padded = body + bytes(-(len(body) + 4) % WORD)
    return pack("<I", len(padded)) + padded


def _instructions(arch: Arch, callers: Mapping[int, MachineFrame]) -> bytes:
    cases = sorted(list(callers.items())[:MAX_CALLERS])
    own_sp = _BREGX + uleb(arch.sp)

    def block(values: Sequence[tuple[int, int]], otherwise: bytes) -> bytes:
        expression = own_sp + sleb(0) + _search(values, 0, len(otherwise)) + otherwise
        return uleb(len(expression)) + expression

    zero = _CONSTU + uleb(0)
    program = _DW_CFA_DEF_CFA_EXPRESSION
    program += block([(sp, caller.sp) for sp, caller in cases], own_sp + sleb(2 * WORD))
    program += _DW_CFA_VAL_EXPRESSION + uleb(arch.return_column)
    program += block([(sp, caller.pc) for sp, caller in cases], zero)
    for number in arch.callee_saved:
        if all(number in caller.registers for _, caller in cases):
            values = [(sp, caller.registers[number]) for sp, caller in cases]
            program += _DW_CFA_VAL_EXPRESSION + uleb(number)
            if len({value for _, value in values}) == 1:
                program += block((), _CONSTU + uleb(values[0][1]))
            else:
                program += block(values, zero)
        else:
            program += _DW_CFA_UNDEFINED + uleb(number)
    return program


def _search(cases: Sequence[tuple[int, int]], to_default: int, default_size: int) -> bytes:
    """Pushes the value for the key on top of the stack. The default is `to_default` bytes after this."""
    if not cases:
        return b""
    if len(cases) == 1:
        key, value = cases[0]
        found = _CONSTU + uleb(value) + _SKIP + pack("<h", to_default + default_size)
        return _CONSTU + uleb(key) + _NE + _BRA + pack("<h", len(found) + to_default) + found
    middle = len(cases) // 2
    upper = _search(cases[middle:], to_default, default_size)
    lower = _search(cases[:middle], to_default + len(upper), default_size)
    return _DUP + _CONSTU + uleb(cases[middle][0]) + _GE + _BRA + pack("<h", len(lower)) + lower + upper
