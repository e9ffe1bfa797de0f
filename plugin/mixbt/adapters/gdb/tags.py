"""Pcs that no program has, which stand for true ones, so that each frame can have a symbol of its own.

With 64 bits, such a pc is the true one with a tag in its top bits. With 32, it lies above the kernel's
page of helpers, and the true one is remembered.
"""

from mixbt.model.arch import WORD, Arch

_ADDRESS_BITS = 48
_TAGS = range(0x8001, 0xFF00)
_SHORT_PCS = range(0xFFFF_1004, 0xFFFF_F000, 4)
_true_pcs: dict[int, int] = {}


def no_code(arch: Arch) -> int:
    """An address that lies below every tagged pc, and above every true one."""
    return 1 << 63 if arch.pointer_size == WORD else _SHORT_PCS.start - _SHORT_PCS.step


def tagged(arch: Arch, pc: int, serial: int) -> int:
    if arch.pointer_size == WORD:
        return _TAGS[serial % len(_TAGS)] << _ADDRESS_BITS | pc % (1 << _ADDRESS_BITS)
    label = _SHORT_PCS[serial % len(_SHORT_PCS)]
    _true_pcs[label] = pc
    return label


def untagged(pc: int) -> int:
    return pc % (1 << _ADDRESS_BITS) if pc >> _ADDRESS_BITS in _TAGS else _true_pcs.get(pc, pc)
