"""Entries from C into Java. Each has a J9VMEntryLocalStorage and a frame of `c_cInterpreter` on the C stack,
on whose stack pointer compiled code and its stubs make their calls to C (vm/*cinterp.m4)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from mixbt.model.arch import AARCH64, WORD, X86_64
from mixbt.model.rules import ABSOLUTE, CFA, Location, UnwindRule, stored_at
from mixbt.runtimes.common.lists import cycle_guard
from mixbt.runtimes.j9.code.methods import RUNTIME
from mixbt.runtimes.j9.layout.vm import Vm

_MAX_HOST_SIZE = 16 << 10

# J9CInterpreterStackFrame in oti/j9nonbuilder.h, which newer blobs leave out.
_X86_64_MACHINE_BP = WORD
_X86_64_JIT_REGISTERS = 2 * WORD
_X86_64_PUSHES = ("rbp", "rbx", "r12", "r13", "r14", "r15")
_AARCH64_SAVED_X19 = 32 * WORD
_AARCH64_JIT_REGISTERS = _AARCH64_SAVED_X19 + 20 * WORD
_AARCH64_JIT_FLOATS = _AARCH64_JIT_REGISTERS + 32 * WORD
_AARCH64_HOST_SIZE = _AARCH64_JIT_FLOATS + 32 * 16


class Entry(NamedTuple):
    storage: int
    """The J9VMEntryLocalStorage: a local of the C function that called `c_cInterpreter`."""
    i2j_state: int
    """Where the interpreter keeps its state while it has called compiled code."""
    carrier: int
    """If a virtual thread was mounted in this entry, the J9VMContinuation that holds its carrier's state."""
    jit_registers: int
    sp: int
    """That of `c_cInterpreter`. If it has not yet built its frame, this is `storage` and there is no rule."""
    rule: UnwindRule | None


def entries_of(vm: Vm, thread: int) -> Iterator[Entry]:
    """A thread's entries into Java, innermost first."""
    storage = vm.field(thread, "J9VMThread", "entryLocalStorage")
    continuation = vm.optional(thread, "J9VMThread", "currentContinuation")
    read = vm.record("J9VMEntryLocalStorage", oldEntryLocalStorage="Q", jitGlobalStorageBase="Q")
    find_host = _x86_64_host if vm.target.arch is X86_64 else _aarch64_host
    visit = cycle_guard("the thread's list of entries into Java")
    while storage:
        visit(storage)
        outer, registers = read(storage)
        carrier = 0
        if continuation and not outer:
            # Mounting swaps this link with the continuation's (oti/ContinuationHelpers.hpp).
            carrier, continuation = continuation, 0
            outer = vm.field(carrier, "J9VMContinuation", "oldEntryLocalStorage")
        # The storage is linked before `c_cInterpreter` fills it in.
        host = find_host(vm, storage, registers) if 0 < storage - registers < _MAX_HOST_SIZE else None
        i2j_state = storage + vm.blob.offset("J9VMEntryLocalStorage", "i2jState")
        yield Entry(storage, i2j_state, carrier, registers, *(host or (storage, None)))
        storage = outer


def _x86_64_host(vm: Vm, storage: int, registers: int) -> tuple[int, UnwindRule] | None:
    sp = registers - _X86_64_JIT_REGISTERS
    if vm.field(storage, "J9VMEntryLocalStorage", "machineSPSaveSlot") != sp:
        return None
    rule = x86_64_assembly_rule(vm, sp, storage)
    return None if rule is None else (sp, rule)


def x86_64_assembly_rule(vm: Vm, sp: int, limit: int) -> UnwindRule | None:
    """The rule for the frame that the VM's assembly builds, if there is one from `sp` to at most `limit`."""
    cfa = vm.memory.u64(sp + _X86_64_MACHINE_BP) + 2 * WORD
    if not sp + _X86_64_JIT_REGISTERS < cfa <= limit:
        return None
    saved = tuple(
        (X86_64.register(name), stored_at(CFA, -WORD * place)) for place, name in enumerate(_X86_64_PUSHES, 2)
    )
    return UnwindRule(Location(ABSOLUTE, cfa), stored_at(CFA, -WORD), saved, RUNTIME)


def _aarch64_host(vm: Vm, storage: int, registers: int) -> tuple[int, UnwindRule] | None:
    sp = registers - _AARCH64_JIT_REGISTERS
    cfa = sp + _AARCH64_HOST_SIZE
    floats = vm.field(storage, "J9VMEntryLocalStorage", "jitFPRegisterStorageBase")
    if floats != sp + _AARCH64_JIT_FLOATS or cfa > storage:
        return None
    x19 = _AARCH64_SAVED_X19 - _AARCH64_HOST_SIZE
    *saved, (_, return_address) = (
        (number, stored_at(CFA, x19 + (number - 19) * WORD))
        for number in (*AARCH64.callee_saved, AARCH64.return_column)
    )
    return sp, UnwindRule(Location(ABSOLUTE, cfa), return_address, tuple(saved), RUNTIME)
