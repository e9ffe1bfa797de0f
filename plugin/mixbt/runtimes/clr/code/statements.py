"""Which statements an interrupted instruction can belong to.

The JIT's debug info marks where some statements begin. It has no mark for one that begins with values on
the IL stack, and in optimised code none for one that has an inlined call, or that was merged or moved.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mixbt.arch.aarch64 import instructions as aarch64
from mixbt.arch.instructions import BRANCH, CALL, JUMP, NEXT, Instruction
from mixbt.arch.x86_64 import instructions as x86_64
from mixbt.formats.dotnet.debug_info import EPILOG, NO_MAPPING
from mixbt.formats.dotnet.il import assigns_variable, has_condition, may_leave_result_of_call, reachable
from mixbt.formats.dotnet.portable_pdb import SequencePoint
from mixbt.model.arch import X86_64, Arch
from mixbt.model.errors import TargetError
from mixbt.model.log import dropping
from mixbt.process.memory import Memory
from mixbt.runtimes.clr.code.methods import Method
from mixbt.runtimes.common.fallbacks import on_error

MAX_DECODED = 256 << 10
"""In a larger function, nothing is said of an interrupted instruction."""
MAX_CHECKS = 16
"""If more checks share a throw, nothing is said of which has failed."""
_X86_64_CALL_SIZE = 5


class Stretch(NamedTuple):
    """The code from one mark to the next, as offsets from the start of the method."""

    start: int
    end: int
    il_offset: int


def stretch_at(bounds: Sequence[tuple[int, int]], offset: int, function: range) -> Stretch:
    before = [bound for bound in bounds if function.start <= bound[0] <= offset]
    start, il_offset = before[-1] if before else (function.start, NO_MAPPING)
    end = min((native for native, _ in bounds if offset < native < function.stop), default=function.stop)
    return Stretch(start, end, il_offset)


def binding_marks(
    bounds: Sequence[tuple[int, int]], points: Sequence[SequencePoint], method: Method, stretch: Stretch
) -> set[int]:
    """The marks that optimised code would show if it had gone on from this stretch to their statements."""
    copies = Counter(il_offset for _, il_offset in bounds if il_offset >= 0)
    next_in_code = {il_offset for native, il_offset in bounds if native == stretch.end}
    marks, il = set(copies), method.il_code()
    later = sorted(mark for mark in marks if mark > stretch.il_offset)
    # Where a loop is unrolled, an assignment that needs no code can take the next mark's place in one copy.
    if stretch.il_offset >= 0 and max(copies.values()) > 1:
        for start, end in zip((stretch.il_offset, *later), later):
            if end in next_in_code or not assigns_variable(il[start:end]) or has_condition(il[start:end]):
                break
            marks.remove(end)
    # The result of an inlined call can be computed, under its own mark, in the middle of the next statement.
    following = next((mark for mark in later if mark in marks), len(il))
    after = next((point.il_offset for point in points if point.il_offset > following), None)
    signature_of = method.owner.assembly.metadata.callee_signature
    if after and after not in marks and may_leave_result_of_call(il[following:after], signature_of):
        marks.remove(following)
    return marks


def statements_after(
    points: Sequence[SequencePoint], marks: set[int], il_offset: int
) -> Sequence[SequencePoint]:
    """The statement at a mark, and those that follow it with no mark of their own."""
    if il_offset in (NO_MAPPING, EPILOG):
        return ()
    start = max(0, il_offset)
    end = min((mark for mark in marks if mark > start), default=None)
    first = max((point.il_offset for point in points if point.il_offset <= start), default=start)
    return [point for point in points if first <= point.il_offset and (end is None or point.il_offset < end)]


def statements_merged_into(
    found: Sequence[SequencePoint], points: Sequence[SequencePoint], marks: set[int], il: bytes, mark: int
) -> Iterator[SequencePoint]:
    """The statements whose code an optimiser may have made part of those `found` at a mark."""
    # The code that a jump leads to may be laid out in its place.
    following = reachable(il, max(0, mark), marks)
    yield from (point for point in points if point.il_offset in following)
    ends = [*(point.il_offset for point in points[1:]), len(il)]
    code = {point: il[point.il_offset : end] for point, end in zip(points, ends)}
    # Equal statements in two branches share their code. One of them may end in a jump.
    texts = {code[point] for point in found}
    for point in points:
        if point.il_offset not in marks and any(_is_repeat(code[point], text) for text in texts):
            yield point


def statements_put_off(
    first: SequencePoint, points: Sequence[SequencePoint], bounds: Sequence[tuple[int, int]], il: bytes
) -> Iterator[SequencePoint]:
    """The assignments before a statement whose values may be computed only where it uses them.

    Each has lost its mark, at least in one copy of the code. `bounds` are those of one function.
    """
    copies = Counter(il_offset for _, il_offset in bounds)
    end = first.il_offset
    for point in reversed(points[: points.index(first)]):
        if copies[point.il_offset] >= max(1, copies[first.il_offset]):
            return
        if assigns_variable(il[point.il_offset : end]):
            yield point
        end = point.il_offset


def _is_repeat(one: bytes, other: bytes) -> bool:
    shorter, longer = sorted((one, other), key=len)
    return bool(shorter) and longer.startswith(shorter)


@on_error(True)
def may_be_foreign(
    memory: Memory, arch: Arch, method_start: int, function: range, stretch: Stretch, offset: int
) -> bool:
    """Whether the flow of control suggests that the instruction is only laid out in this stretch."""
    if len(function) > MAX_DECODED:
        return True
    code = memory.read(method_start + function.start, len(function))
    transfers = [each for each in _decoded(code, function.start, arch) if each[1].flow not in (NEXT, CALL)]
    jumps = [
        (at, at + instruction.target)
        for at, instruction in transfers
        if instruction.flow in (BRANCH, JUMP) and instruction.target is not None
    ]
    inner = {target for at, target in jumps if stretch.start <= at < stretch.end}
    outer = {target for at, target in jumps if not stretch.start <= at < stretch.end}
    if any(stretch.start < target <= offset for target in outer):
        return True
    for at, instruction in transfers:
        # Nothing falls into the code after a jump or a return. A table of jumps may lead there.
        is_barrier = stretch.start <= at < offset and instruction.flow != BRANCH
        if is_barrier and not any(at < target <= offset for target in inner):
            return True
    # What is hoisted out of a loop comes after the last branch before it.
    next_branch = min((at for at, each in transfers if at >= offset and each.flow == BRANCH), default=None)
    last = stretch.end if next_branch is None else min(stretch.end, next_branch)
    return any(offset < target <= last and target <= at for at, target in jumps)


def branches_to_call(
    memory: Memory, arch: Arch, method_start: int, function: range, return_offset: int
) -> list[int]:
    """The offsets of the branches that lead to a call. Empty if anything else may lead there."""
    if len(function) > MAX_DECODED:
        return []
    with dropping(TargetError):
        code = memory.read(method_start + function.start, len(function))
        decoded = list(_decoded(code, function.start, arch))
        ending_at = {at + each.size: (at, each) for at, each in decoded}
        call, _ = ending_at.get(return_offset, (None, None))
        if call not in ending_at:
            return []
        sources = [
            (at, each)
            for at, each in decoded
            if each.flow in (BRANCH, JUMP) and each.target is not None and at + each.target == call
        ]
        if ending_at[call][1].flow in (NEXT, CALL, BRANCH):
            sources.append(ending_at[call])
        if all(each.flow == BRANCH for _, each in sources) and len(sources) <= MAX_CHECKS:
            return [at for at, _ in sources]
    return []


def direct_callee(memory: Memory, arch: Arch, return_address: int) -> int | None:
    """What the instruction before a return address calls, if it holds the address itself."""
    size = _X86_64_CALL_SIZE if arch is X86_64 else aarch64.MAX_SIZE
    with dropping(TargetError):
        at, call = next(_decoded(memory.read(return_address - size, size), return_address - size, arch))
        if call.size == size and call.callee is not None:
            return at + call.callee
    return None


def _decoded(code: bytes, start: int, arch: Arch) -> Iterator[tuple[int, Instruction]]:
    decoder = x86_64 if arch is X86_64 else aarch64
    position = 0
    while position < len(code):
        instruction = decoder.decode(code[position : position + decoder.MAX_SIZE])
        yield start + position, instruction
        position += instruction.size
