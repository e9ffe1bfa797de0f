"""What a frame keeps on its stack of operands: its `with` blocks, and what it awaits."""

from __future__ import annotations

from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.runtimes.python.code.code_objects import CodeObject
from mixbt.runtimes.python.layout.releases import REFERENCE_TAGS
from mixbt.runtimes.python.vm import Vm

_MAX_OPERANDS = 10_000
_MAX_BLOCKS, _BLOCK_SIZE, _BLOCK_LEVEL = 20, 12, 8
"""Of the `PyTryBlock`s in a frame of 3.10."""


def entered(vm: Vm, record: int, code: CodeObject) -> list[int]:
    """The objects of C types whose `with` blocks a frame is in.

    Each block keeps the object's `__exit__` among the operands. From 3.14 on it is not bound to the object,
    which follows it.
    """
    depth = _guarded_depth(vm, record, code)
    operands = _operands(vm, _bottom(vm, record, code), depth) if depth else []
    found = []
    for operand, following in zip(operands, [*operands[1:], 0]):
        if operand and vm.is_exactly(operand, "PyCFunction_Type"):
            if vm.builtin_name(operand) == "__exit__":
                found.append(vm.field(operand, "builtin", "self"))
        elif operand and vm.minor >= 14 and _is_unbound_exit(vm, operand):
            found.append(following)
    return found


def _is_unbound_exit(vm: Vm, operand: int) -> bool:
    is_method = vm.is_exactly(operand, "PyMethodDescr_Type")
    return is_method and vm.text(vm.field(operand, "descriptor", "name")) == "__exit__"


def topmost(vm: Vm, record: int, code: CodeObject) -> int:
    """The last operand of a suspended frame, or 0. At an `await` it is what is awaited."""
    bottom = _bottom(vm, record, code)
    if vm.minor == 10:
        depth = vm.u32(record, "frame", "depth")
    elif vm.minor < 14:
        depth = vm.u32(record, "frame", "top") - len(code.variables)
    else:
        depth = (vm.field(record, "frame", "top") - bottom) // WORD
    return _operands(vm, bottom, depth)[-1] if depth else 0


def _guarded_depth(vm: Vm, record: int, code: CodeObject) -> int:
    """How many operands an exception would leave. A running frame does not record how many more it has."""
    if vm.minor > 10:
        return code.handler_depth(vm.field(record, "frame", "instruction") - code.start)
    count = vm.u32(record, "frame", "block_count")
    if not 0 < count <= _MAX_BLOCKS:
        return 0
    return vm.memory.u32(record + vm.offset("frame", "blocks") + (count - 1) * _BLOCK_SIZE + _BLOCK_LEVEL)


def _bottom(vm: Vm, record: int, code: CodeObject) -> int:
    if vm.minor == 10:
        return vm.field(record, "frame", "operands")
    return record + vm.offset("frame", "variables") + len(code.variables) * WORD


def _operands(vm: Vm, bottom: int, depth: int) -> list[int]:
    """Addresses of objects, and 0 for any other operand. From 3.14 on, one with both tags is a number."""
    if not 0 < depth <= _MAX_OPERANDS:
        raise TargetError(f"the operands at {bottom:#x} are damaged")
    words = vm.memory.words(bottom, depth)
    return [0 if word & REFERENCE_TAGS == REFERENCE_TAGS else word & ~REFERENCE_TAGS for word in words]
