"""Completes the unwind rules of Go code.

Go's tables give the size of each frame and no more. They leave out the frame pointer, and take no notice of
the functions that move between a goroutine's stack and the thread's (runtime/asm_amd64.s and asm_arm64.s).
"""

from __future__ import annotations

from mixbt.arch.instructions import Instruction
from mixbt.lookup.module_index import GO
from mixbt.lookup.prologues import layout_at
from mixbt.lookup.run_ahead import Runner
from mixbt.model.arch import WORD, X86_64, Arch
from mixbt.model.errors import TargetError
from mixbt.model.rules import ABSOLUTE, CFA, UNDEFINED, Location, UnwindRule, stored_at
from mixbt.process.target import Target

_OUTERMOST = ("runtime.goexit", "runtime.rt0_go")
_CALLED_BY_SIGNAL_HANDLER = ("runtime.sigpanic", "runtime.asyncPreempt")
_CALLED_FROM_C = "crosscall2"
_SAVE_AS_C_DOES = (_CALLED_FROM_C, "runtime.sigtramp")
_CALLS_C = "runtime.asmcgocall"
_CALLED_BACK = "runtime.cgocallback"
_KEEPS_FRAME_POINTER = (_CALLED_BACK, "runtime.systemstack")
_LEAVES_GOROUTINE = "runtime.mcall"
_STARTS_THREAD = "runtime.clone"
_GROWS_STACK = "runtime.morestack"
_SWITCHES = (_CALLS_C, _GROWS_STACK, _LEAVES_GOROUTINE, *_KEEPS_FRAME_POINTER)
_STACK_TOP_IN_G = 8  # g.stack.hi in runtime/runtime2.go, an offset that runtime/cgo relies on too


def go_rule(target: Target, rule: UnwindRule, name: str, code: range, lookup_pc: int) -> UnwindRule:
    """The whole rule, given the table's. TargetError where a goroutine's frames are out of reach."""
    arch = target.arch
    name = name.removesuffix(".abi0")
    rule = rule._replace(saved=_saved(rule, arch), source=GO)
    if name in _OUTERMOST or (name == _STARTS_THREAD and _call_at(target, lookup_pc)):
        return rule._replace(return_address=None)
    if name in _CALLED_BY_SIGNAL_HANDLER:
        return _from_signal_handler(rule, arch)
    if name not in (*_SAVE_AS_C_DOES, *_SWITCHES):
        return rule
    layout = layout_at(target, code.start, lookup_pc, code)
    from_code = layout and layout.rule(arch, GO)
    if name in _SAVE_AS_C_DOES:
        return from_code or rule
    if layout is not None and layout.sp is not None:
        return rule
    if name == _LEAVES_GOROUTINE:
        return rule._replace(return_address=None)
    call = _call_at(target, lookup_pc)
    # On AArch64 the one direct call, to save_g, comes before anything is kept.
    if name == _CALLS_C and call is not None and (arch is X86_64 or call.callee is None):
        return _from_goroutine(rule, arch)
    if from_code is None or name == _GROWS_STACK:
        raise TargetError(f"{name} has switched stacks, and the frames on the other cannot be found")
    return from_code


def check_caller(name: str, callers_name: str) -> None:
    """A panic gives up the C frames under a callback, and the runtime's own calls then overwrite them."""
    if name.removesuffix(".abi0") == _CALLED_BACK and callers_name != _CALLED_FROM_C:
        raise TargetError(
            f"the frame of {_CALLED_FROM_C}, through which C called Go, is no longer on the stack"
        )


def _saved(rule: UnwindRule, arch: Arch) -> tuple[tuple[int, Location], ...]:
    """Go preserves the frame pointer alone, in every function that has a frame."""
    saved = dict.fromkeys((number for number in arch.callee_saved if number != arch.fp), Location(UNDEFINED))
    if arch is X86_64 and rule.cfa.offset > WORD:
        saved[arch.fp] = stored_at(CFA, -2 * WORD)
    elif arch is not X86_64 and rule.cfa.offset > 0:
        saved[arch.fp] = stored_at(CFA, -rule.cfa.offset - WORD)
    return tuple(saved.items())


def _from_signal_handler(rule: UnwindRule, arch: Arch) -> UnwindRule:
    """The handler makes it look as if the interrupted instruction had called the function."""
    pushed = ((arch.sp, Location(CFA, 2 * WORD)), (arch.return_column, stored_at(CFA, 0)))
    return rule._replace(signal_frame=True, saved=rule.saved if arch is X86_64 else rule.saved + pushed)


def _call_at(target: Target, lookup_pc: int) -> Instruction | None:
    return Runner(target).call_before(lookup_pc + 1)


def _from_goroutine(rule: UnwindRule, arch: Arch) -> UnwindRule:
    """A goroutine's stack may move during a callback, so asmcgocall keeps the goroutine and its depth in that
    stack. Where it had no need to switch, it keeps zero and the stack pointer itself."""
    goroutine, depth = (WORD, 0) if arch is X86_64 else (0, WORD)
    breg_sp, deref, dup, minus, plus, bra, skip = 0x70 + arch.sp, 0x06, 0x12, 0x1C, 0x23, 0x28, 0x2F
    switched = bytes((plus, _STACK_TOP_IN_G, deref, breg_sp, depth, deref, minus))
    unswitched = bytes((breg_sp, depth, deref, skip, len(switched), 0))
    choice = bytes((breg_sp, goroutine, deref, dup, bra, len(unswitched), 0))
    frame_size = bytes((plus, rule.cfa.offset & 0x7F))
    return rule._replace(cfa=Location(ABSOLUTE, expression=choice + unswitched + switched + frame_size))
