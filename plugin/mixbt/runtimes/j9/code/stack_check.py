"""Recognises the call by which a compiled method's prologue leaves when its stack check fails.

The check also fails whenever the VM samples or halts the thread. The method has no frame during that call:
its own return address is at the top of the Java stack.
"""

from __future__ import annotations

import re

from mixbt.model.arch import X86_64, Arch
from mixbt.process.memory import Memory
from mixbt.runtimes.common.fallbacks import on_error

# compiler/x/codegen/X86PrivateLinkage.cpp. The check is a `jbe` to: mov edi, SIZE; call; jmp back.
# A large frame is made before the check, so it is taken down before the call and made again after it.
_X86_64_JUMP_BACK = re.compile(rb"(?:\x48\x81\xec....)?(?:\xeb(.)|\xe9(....))", re.DOTALL)
_X86_64_LONGEST_JUMP_BACK = 12
_X86_64_CALL = re.compile(rb"\xbf....(?:\x48\x81\xc4....)?\xe8....", re.DOTALL)
_X86_64_LONGEST_CALL = 17
_X86_64_SHORT_JBE, _X86_64_NEAR_JBE = b"\x76", b"\x0f\x86"

# compiler/aarch64/codegen/StackCheckFailureSnippet.cpp: ldr x30, [x20]; sub x20, x20, x9.
_AARCH64_AFTER_CALL = bytes.fromhex("9e0240f9940209cb")


@on_error(False)
def returns_from_stack_check(memory: Memory, arch: Arch, return_address: int) -> bool:
    if arch is X86_64:
        return _x86_64_returns_from_check(memory, return_address)
    return memory.read(return_address, len(_AARCH64_AFTER_CALL)) == _AARCH64_AFTER_CALL


def _x86_64_returns_from_check(memory: Memory, return_address: int) -> bool:
    jump = _X86_64_JUMP_BACK.match(memory.read(return_address, _X86_64_LONGEST_JUMP_BACK))
    if jump is None:
        return False
    resume = return_address + jump.end() + int.from_bytes(jump[1] or jump[2], "little", signed=True)
    for opcode, width in ((_X86_64_SHORT_JBE, 1), (_X86_64_NEAR_JBE, 4)):
        branch = memory.read(resume - len(opcode) - width, len(opcode) + width)
        start = resume + int.from_bytes(branch[len(opcode) :], "little", signed=True)
        if branch.startswith(opcode) and 0 < return_address - start <= _X86_64_LONGEST_CALL:
            return bool(_X86_64_CALL.fullmatch(memory.read(start, return_address - start)))
    return False
