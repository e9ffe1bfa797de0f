"""The architectures that can be walked. Registers go by their DWARF numbers everywhere."""

from typing import NamedTuple

WORD = 8
"""The size of a pointer, in code that reads only 64-bit targets."""
WORD_MASK = (1 << 64) - 1
PAGE = 4096
"""The smallest that any of the architectures has."""
X86_64_RET, AARCH64_RET = 0xC3, 0xD65F03C0
AARCH64_INSTRUCTION_SIZE = 4

Registers = dict[int, int]
"""Values by DWARF number, the stack pointer among them. One that is absent is unknown."""


class Arch(NamedTuple):
    name: str
    register_names: tuple[str, ...]
    sp: int
    fp: int
    return_column: int
    """Where unwind tables keep the return address: the link register, or x86-64's pseudo-register."""
    callee_saved: tuple[int, ...]
    code_address_mask: int
    """Clears a pointer-authentication signature, or the bit that marks Thumb code."""
    elf_machine: int
    pointer_size: int = WORD
    instruction_alignment: int = 1
    has_link_register: bool = True
    """Otherwise a call pushes its return address."""
    marks_pointers: bool = False
    """Whether the top bits of an address may hold a tag or a signature."""

    def register(self, name: str) -> int:
        return self.register_names.index(name)


X86_64 = Arch(
    name="x86-64",
    register_names=("rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", *(f"r{n}" for n in range(8, 16))),
    sp=7,
    fp=6,
    return_column=16,
    callee_saved=(3, 6, 12, 13, 14, 15),
    code_address_mask=WORD_MASK,
    elf_machine=62,
    has_link_register=False,
)

AARCH64 = Arch(
    name="aarch64",
    register_names=(*(f"x{n}" for n in range(31)), "sp"),
    sp=31,
    fp=29,
    return_column=30,
    callee_saved=tuple(range(19, 30)),
    code_address_mask=(1 << 48) - 1,
    elf_machine=183,
    instruction_alignment=AARCH64_INSTRUCTION_SIZE,
    marks_pointers=True,
)

ARM = Arch(
    name="arm",
    register_names=(*(f"r{n}" for n in range(13)), "sp", "lr"),
    sp=13,
    fp=11,
    return_column=14,
    callee_saved=tuple(range(4, 12)),
    code_address_mask=0xFFFFFFFE,
    elf_machine=40,
    pointer_size=4,
    instruction_alignment=2,
)
ARM_PC, ARM_CPSR = 15, 25
"""A frame's registers may hold either of these too, which tells whether it runs Thumb code."""

SUPPORTED = "only x86-64, AArch64 and 32-bit ARM are"
