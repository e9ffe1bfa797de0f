"""The server VM's conventions on each processor, which its tables do not describe.

From frame_x86.hpp and frame_aarch64.hpp. Offsets are bytes from fp. Every interpreted frame proves them:
its bytecode pointer must lie in its method, and its locals just above it.
"""

from typing import NamedTuple

from mixbt.model.arch import WORD, X86_64, Arch
from mixbt.model.rules import CFA, Location, UnwindRule, stored_at

NAME = "hotspot"
STACK_SLOT = 4
"""The unit in which compilers count places on the stack."""
SENDER_SP = -1 * WORD
LAST_SP = -2 * WORD
METHOD = -3 * WORD
LINKAGE = 2 * WORD
"""The caller's fp and the return address, at the top of every frame."""


class Platform(NamedTuple):
    interpreter_words: tuple[str, ...]
    """The fixed part of an interpreted frame, from the word under fp downwards."""
    bytecode_pointer: int
    thread: int
    sender_sp: int
    """The register in which the interpreter is handed its caller's sp."""
    exception_pc: int
    """The register that holds the return address while an exception is passed to the caller."""
    call_wrapper: int
    native_oop_temp: int

    def offset(self, word: str) -> int:
        return -WORD * (self.interpreter_words.index(word) + 1)


def platform_of(arch: Arch, release: int) -> Platform:
    mirror = ("mirror",) if release > 8 else ()
    beside_mirror = "extended_sp" if release > 19 else "padding"
    head, tail = ("sender_sp", "last_sp", "method"), ("cache", "locals", "bcp", "monitor_top")
    number = arch.register
    if arch is X86_64:
        words = (*head, *mirror, "mdp", *tail)
        return Platform(
            words, number("r13"), number("r15"), number("r13"), number("rdx"), -6 * WORD, 2 * WORD
        )
    words = (
        *head,
        "mdp",
        *((beside_mirror, *mirror) if mirror else ()),
        *tail,
    )
    sender_sp = number("x19" if release > 19 else "x13")
    return Platform(words, number("x22"), number("x28"), sender_sp, number("x3"), -8 * WORD, 3 * WORD)


def _frame_rule(arch: Arch, cfa: Location, *saved: tuple[int, Location]) -> UnwindRule:
    return UnwindRule(cfa, stored_at(CFA, -WORD), ((arch.fp, stored_at(CFA, -LINKAGE)), *saved), NAME)


def sized_rule(arch: Arch, frame_size: int) -> UnwindRule:
    return _frame_rule(arch, Location(arch.sp, frame_size))


def interpreted_rule(arch: Arch) -> UnwindRule:
    """The interpreter extends its caller's frame for its locals, and notes where that frame really ends."""
    return _frame_rule(arch, Location(arch.fp, LINKAGE), (arch.sp, stored_at(CFA, SENDER_SP - LINKAGE)))


def entry_rule(arch: Arch, saves: dict[int, int]) -> UnwindRule:
    """The rule for the frame in which C++ calls Java.

    `saves` has the offset from fp at which the frame keeps each register of its native caller.
    """
    saved = ((register, stored_at(CFA, offset - LINKAGE)) for register, offset in saves.items())
    return _frame_rule(arch, Location(arch.fp, LINKAGE), *saved)
