"""Tells a register that the JIT's debug info wrongly gives as a variable's home.

When the JIT assigns a variable straight to the frame, it notes the new home before it forgets the register
that the variable had before (`genUpdateLifeStore`, in jit/codegenlinear.cpp). Such a home begins just after
the store.
"""

import re

from mixbt.model.arch import X86_64, Arch
from mixbt.process.memory import Memory

_LONGEST = 12


def _any_register(modrm: int) -> bytes:
    return b"[%s]" % re.escape(bytes(modrm | register << 3 for register in range(8)))


# An offset of one or four bytes from rbp; or of none, one or four from rsp.
_ADDRESS = rb"(?:%s.|%s.{4}|%s\x24|%s\x24.|%s\x24.{4})" % tuple(
    map(_any_register, (0x45, 0x85, 0x04, 0x44, 0x84))
)
# mov, movups, movd and movq from a register; mov of a constant.
_X86_64_STORE = re.compile(
    rb"(?:[\x88\x89\x11\x7e\xd6]%s|\xc6%s.|\xc7%s(?:..|.{4}))\Z" % ((_ADDRESS,) * 3), re.DOTALL
)
# The Arm architecture's group of loads and stores, without the bit that makes a load.
_AARCH64_MASK, _AARCH64_STORE = 0x0A400000, 0x08000000
_AARCH64_FRAME_BASES = (29, 31)


def follows_store_to_frame(memory: Memory, arch: Arch, address: int) -> bool:
    """Whether the instruction that ends here may store to the frame. An operand can pass for one."""
    if arch is X86_64:
        return _X86_64_STORE.search(memory.read(address - _LONGEST, _LONGEST)) is not None
    word = memory.u32(address - 4)
    return word & _AARCH64_MASK == _AARCH64_STORE and word >> 5 & 31 in _AARCH64_FRAME_BASES
