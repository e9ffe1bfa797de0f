"""Rules for native frames that no unwind table covers, where the code itself proves one."""

from __future__ import annotations

from mixbt.model.arch import AARCH64_INSTRUCTION_SIZE, WORD, X86_64, X86_64_RET, Arch
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame
from mixbt.model.rules import CFA, Location, UnwindRule, leaf_rule, stored_at
from mixbt.process.memory import Memory
from mixbt.process.modules import Module
from mixbt.process.target import Target
from mixbt.walk.session import Session

FROM_CODE = "prologue"

_ENDBR64 = bytes.fromhex("f30f1efa")
_PUSH_RBP_MOV_RBP_RSP = (bytes.fromhex("554889e5"), bytes.fromhex("55488bec"))

_ENTRY_POINT_SIZE = 56
"""How far into a stripped `_start` its one call may lie."""
_PLT_SECTIONS = (".plt", ".plt.sec", ".plt.got", ".iplt")
_PLT_ENTRY_SIZE, _A64_PLT_HEADER_SIZE = 16, 32
_PUSH_FROM_GOT, _PUSH, _PUSH_SIZE = b"\xff\x35", b"\x68", 5
_AFTER_PUSH = (9, 11)  # With and without endbr64 in place of the first jump.
_A64_PUSH_X16_LR = bytes.fromhex("f07bbfa9")

_A64_HINT_MASK, _A64_HINT = 0xFFFFF01F, 0xD503201F  # bti, paciasp
_A64_PUSH_PAIR_MASK, _A64_PUSH_FP_LR = 0xFFE07FFF, 0xA9A07BFD  # stp x29, x30, [sp, #-N]!
_A64_MOV_FP_SP = 0x910003FD


def is_code(target: Target, address: int) -> bool:
    """False only where the address is known not to be code."""
    if target.module_at(address) is not None:
        return True
    mapping = target.mapping_at(address)
    if mapping is None:
        return not target.mappings and target.memory.readable(address)
    return mapping.may_be("x")


def rule_from_code(session: Session, frame: MachineFrame) -> UnwindRule | None:
    target = session.target
    if frame.interrupted and not is_code(target, frame.pc):
        # A call through a bad pointer: nothing has run since the call.
        return leaf_rule(target.arch, FROM_CODE)
    if _is_entry_point(session, frame):
        return UnwindRule(Location(target.arch.sp), None, source=FROM_CODE)
    module = target.module_at(frame.pc) if frame.interrupted else None
    if module is not None:
        pushed = _pushed_in_plt(module, target.arch, frame.pc)
        if pushed is not None:
            return leaf_rule(target.arch, FROM_CODE, pushed)
        from mixbt.lookup.run_ahead import Runner

        if rule := Runner(target).rule_from_return(frame, range(module.start, module.end), FROM_CODE):
            return rule
    symbol = session.lookup.symbol(frame.lookup_pc)
    if symbol is None:
        return None
    if frame.pc == symbol.start:
        return leaf_rule(target.arch, FROM_CODE)
    read_prologue = _x86_64_frame_size if target.arch is X86_64 else _aarch64_frame_size
    try:
        size = read_prologue(target.memory, symbol.start, frame)
    except TargetError:
        return None
    if size is None:
        return None
    fp = target.arch.fp
    saved = ((fp, stored_at(CFA, -size)),)
    return UnwindRule(Location(fp, size), stored_at(CFA, WORD - size), saved, FROM_CODE, False, True)


def _is_entry_point(session: Session, frame: MachineFrame) -> bool:
    program = session.target.module_at(frame.lookup_pc)
    if program is None or program is not session.target.program or program.elf is None:
        return False
    entry, symbol = program.bias + program.elf.header.entry, session.lookup.symbol(frame.lookup_pc)
    return symbol.start == entry if symbol else 0 <= frame.lookup_pc - entry < _ENTRY_POINT_SIZE


def _pushed_in_plt(module: Module, arch: Arch, pc: int) -> int | None:
    """The bytes on the stack since the call, if this is a PLT: only lazy binding pushes anything."""
    elf, address = module.elf, pc - module.bias
    sections = (elf.section(name) for name in _PLT_SECTIONS) if elf else ()
    plt = next((each for each in sections if each and 0 <= address - each.address < each.size), None)
    if elf is None or plt is None:
        return None
    code, offset = elf.data[plt.offset : plt.offset + plt.size], address - plt.address
    if arch is not X86_64:
        return 2 * WORD if offset < _A64_PLT_HEADER_SIZE and _A64_PUSH_X16_LR in code[:offset] else 0
    if offset < _PLT_ENTRY_SIZE and code.startswith(_PUSH_FROM_GOT):
        return 2 * WORD if offset else WORD
    after_push = offset % _PLT_ENTRY_SIZE in _AFTER_PUSH and code[offset - _PUSH_SIZE :].startswith(_PUSH)
    return WORD if after_push else 0


def _x86_64_frame_size(memory: Memory, start: int, frame: MachineFrame) -> int | None:
    """From the frame pointer to the CFA, if the function has set one up by now."""
    if memory.read(start, len(_ENDBR64)) == _ENDBR64:
        start += len(_ENDBR64)
    size = len(_PUSH_RBP_MOV_RBP_RSP[0])
    if frame.pc < start + size or memory.read(start, size) not in _PUSH_RBP_MOV_RBP_RSP:
        return None
    return None if frame.interrupted and memory.u8(frame.pc) == X86_64_RET else 2 * WORD


def _aarch64_frame_size(memory: Memory, start: int, frame: MachineFrame) -> int | None:
    # Epilogues restore x29 well before they return, so only a frame that is making a call is certain.
    if frame.interrupted:
        return None
    if memory.u32(start) & _A64_HINT_MASK == _A64_HINT:
        start += AARCH64_INSTRUCTION_SIZE
    push = memory.u32(start)
    if (
        push & _A64_PUSH_PAIR_MASK != _A64_PUSH_FP_LR
        or memory.u32(start + AARCH64_INSTRUCTION_SIZE) != _A64_MOV_FP_SP
    ):
        return None
    return (0x80 - (push >> 15 & 0x7F)) * WORD
