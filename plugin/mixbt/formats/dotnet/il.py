"""What little is asked of a method's IL (ECMA-335, partition III)."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Container, Iterator
from functools import reduce
from operator import or_
from struct import iter_unpack
from typing import NamedTuple

from mixbt.formats.dotnet.signatures import parse_method
from mixbt.formats.reader import ByteReader
from mixbt.model.errors import TargetError

_MAX_STEPS, _MAX_LEAVE_STEPS, _MAX_HANDLERS = 200_000, 5_000_000, 64
_TWO_BYTES = 0xFE
_SWITCH, _LOAD_FIELD, _FIELD_ADDRESS = 0x45, 0x7B, 0x7C
_CALLS, _NEW_OBJECT, _DUP = (0x28, 0x6F), 0x73, 0x25
_OTHER_CONSUMERS = (0x00, 0x26, *range(0x51, 0x58), 0x7D, 0x80, 0x81, *range(0x9B, 0xA3), 0xA4, 0xDF, 0xFE15)
"""nop, pop, initobj, and the stores to anything but a variable."""
_THROWS = (0x7A, 0xFE1A)
_END_FINALLY, _LEAVES = 0xDC, (0xDD, 0xDE)
_BRANCHES = (*range(0x2B, 0x45), *_LEAVES)
_JUMPS = (0x2B, 0x38, _END_FINALLY, *_LEAVES)
_ENDS_OF_FLOW = (*_THROWS, *_JUMPS, 0x27, 0x2A, 0xFE11)
"""Also jmp, ret and endfilter."""
_ARGUMENT_ADDRESS, _STORE_ARGUMENT = (0x0F, 0xFE0A), (0x10, 0xFE0B)
_STORE_LOCAL_0_TO_3 = range(0x0A, 0x0E)
_LOCAL_OPCODES = (*range(0x06, 0x0E), *range(0x11, 0x14), *range(0xFE0C, 0xFE0F))
_LOADS = (*range(0x02, 0x0A), 0x0E, 0x11, 0xFE09, 0xFE0C)
_STORES = (*_STORE_LOCAL_0_TO_3, *_STORE_ARGUMENT, 0x13, 0xFE0E)
_ADDRESSES = (*_ARGUMENT_ADDRESS, 0x12, 0xFE0D)
_ACCESSES = frozenset((*_LOADS, *_STORES, *_ADDRESSES))
# fmt: off
_OPCODES_BY_OPERAND_SIZE = {
    1: (*range(0x0E, 0x14), 0x1F, *range(0x2B, 0x38), 0xDE, 0xFE12, 0xFE19),
    2: tuple(range(0xFE09, 0xFE0F)),
    4: (
        0x20, 0x22, 0x27, 0x28, 0x29, *range(0x38, 0x46), *range(0x6F, 0x76), 0x79, *range(0x7B, 0x82), 0x8C,
        0x8D, 0x8F, 0xA3, 0xA4, 0xA5, 0xC2, 0xC6, 0xD0, 0xDD, 0xFE06, 0xFE07, 0xFE15, 0xFE16, 0xFE1C,
    ),
    8: (0x21, 0x23),
}
# fmt: on
_OPERAND_SIZES = {opcode: size for size, opcodes in _OPCODES_BY_OPERAND_SIZE.items() for opcode in opcodes}


class Instruction(NamedTuple):
    offset: int
    opcode: int
    operand: int
    """As an unsigned number."""
    successors: tuple[int, ...]
    """The offsets that can run next, exceptions aside."""


def instructions(code: bytes) -> Iterator[Instruction]:
    reader = ByteReader(code)
    while not reader.at_end:
        offset = reader.position
        opcode = reader.u8()
        if opcode == _TWO_BYTES:
            opcode = opcode << 8 | reader.u8()
        operand = reader.take(_OPERAND_SIZES.get(opcode, 0))
        number = int.from_bytes(operand, "little")
        distances = [] if opcode in _ENDS_OF_FLOW else [0]
        if opcode == _SWITCH:
            distances += [distance for (distance,) in iter_unpack("<i", reader.take(4 * number))]
        elif opcode in _BRANCHES:
            distances.append(int.from_bytes(operand, "little", signed=True))
        yield Instruction(offset, opcode, number, tuple(reader.position + each for each in distances))


def reachable(code: bytes, start: int, barriers: Container[int]) -> set[int]:
    """The offsets that can run from `start` on, before any of the barriers does.

    A jump is no barrier, since a copy of it may need no code. The way leads through finally blocks too.
    """
    decoded = list(instructions(code))
    successors = {each.offset: each.successors for each in decoded} | _ways_through_finally(decoded)
    jumps = {each.offset for each in decoded if each.opcode in _JUMPS}
    found, pending = {start}, [start]
    while pending:
        for offset in successors.get(pending.pop(), ()):
            if offset not in found and (offset not in barriers or offset in jumps):
                found.add(offset)
                pending.append(offset)
    return found


def _ways_through_finally(decoded: list[Instruction]) -> dict[int, tuple[int, ...]]:
    """Where each `leave` and `endfinally` may lead. A handler is known as code that nothing leads to."""
    ends = [each.offset for each in decoded if each.opcode == _END_FINALLY]
    leaves = _leaves(decoded) if ends else {}
    reached = {0, *(target for each in decoded for target in each.successors)}
    handlers = [each.offset for each in decoded if each.offset not in reached]
    ways = {end: tuple(to for at, to in leaves.items() if _may_run_between(at, end, to)) for end in ends}
    for at, to in leaves.items():
        first = bisect_right(handlers, at)
        ways[at] = (to, *handlers[first : max(first + 1, bisect_right(handlers, to))][:_MAX_HANDLERS])
    return ways


def _leaves(decoded: list[Instruction]) -> dict[int, int]:
    """The target of each `leave`."""
    leaves = {each.offset: each.successors[0] for each in decoded if each.opcode in _LEAVES}
    if len(leaves) * len(decoded) > _MAX_LEAVE_STEPS:
        raise TargetError("a method has too many try blocks to follow")
    return leaves


def _may_run_between(leave: int, end_finally: int, target: int) -> bool:
    return leave < end_finally and not leave < target <= end_finally


def changeable_arguments(code: bytes) -> set[int]:
    """The arguments that are assigned to, or whose address is taken for more than reading a field."""
    found = set()
    addressed = None
    for _, opcode, operand, _ in instructions(code):
        if addressed is not None and opcode != _LOAD_FIELD:
            found.add(addressed)
        addressed = operand if opcode in _ARGUMENT_ADDRESS else None
        if opcode in _STORE_ARGUMENT:
            found.add(operand)
    return found


class Assignments:
    """How a method assigns its variables, of which the locals are numbered after the arguments.

    Taking an address counts as both a use and an assignment. Handlers of exceptions are not followed.
    """

    def __init__(self, code: bytes, argument_count: int) -> None:
        self._instructions = list(instructions(code))
        self._accesses = {
            each.offset: (each.opcode, _variable(each, argument_count))
            for each in self._instructions
            if each.opcode in _ACCESSES
        }
        counts = Counter(range(argument_count))
        counts.update(variable for opcode, variable in self._accesses.values() if opcode not in _LOADS)
        self.reassigned = {variable for variable, count in counts.items() if count > 1}
        self._argument_count = argument_count

    def reassigned_and_used(self, part: Container[int]) -> set[int]:
        """The variables that this part of the code assigns and then uses, and that may have had a value."""
        assigned, used = set(), set()
        for offset, (opcode, variable) in self._accesses.items():
            if offset in part and opcode not in _STORES and variable in assigned:
                used.add(variable)
            if offset in part and opcode not in _LOADS:
                assigned.add(variable)
        return used & self.reassigned

    def needless(self) -> Iterator[tuple[int, int]]:
        """The offset and variable of each assignment that replaces a value by one that may go unused."""
        needed, assigned = self._needed_after(), set(range(self._argument_count))
        for offset, (opcode, variable) in self._accesses.items():
            if opcode not in _LOADS:
                if variable in assigned and not needed.get(offset, 0) >> variable & 1:
                    yield offset, variable
                assigned.add(variable)

    def _needed_after(self) -> dict[int, int]:
        """For each instruction, as bits. A use does not count if it may only feed a needless assignment."""
        before: dict[int, int] = {}
        after: dict[int, int] = {}
        overwritten = dict(self._overwritten_on_leaving())
        for _ in range(_MAX_STEPS // max(1, len(self._instructions))):
            previous, is_needed = before.copy(), True
            for offset, opcode, _, successors in reversed(self._instructions):
                live = reduce(or_, (before.get(each, 0) for each in successors), 0)
                after[offset] = live = live & ~overwritten.get(offset, 0)
                bit = 1 << self._accesses[offset][1] if offset in self._accesses else 0
                if opcode in _STORES:
                    is_needed, live = bool(live & bit), live & ~bit
                elif opcode in _ENDS_OF_FLOW or len(successors) > 1:
                    is_needed = True
                elif is_needed:
                    live |= bit
                before[offset] = live
            if before == previous:
                break
        return after

    def _overwritten_on_leaving(self) -> Iterator[tuple[int, int]]:
        """For each `leave`, the variables that a finally block on its way may assign, as bits."""
        ends = [each.offset for each in self._instructions if each.opcode == _END_FINALLY]
        leaves = _leaves(self._instructions) if ends else {}
        stores = {at: 1 << variable for at, (opcode, variable) in self._accesses.items() if opcode in _STORES}
        for at, to in leaves.items():
            last = max((end for end in ends if _may_run_between(at, end, to)), default=at)
            yield at, reduce(or_, (bit for where, bit in stores.items() if at < where < last), 0)


def _variable(access: Instruction, argument_count: int) -> int:
    # The shortest forms, four of each kind from ldarg.0 on, have the number in the opcode.
    number = access.operand if access.opcode in _OPERAND_SIZES else (access.opcode - _LOADS[0]) % 4
    return number + argument_count if access.opcode in _LOCAL_OPCODES else number


def field_reads(code: bytes) -> Iterator[tuple[int, int]]:
    """The offset and the token of each instruction that reads an instance field, or takes its address."""
    reads = (each for each in instructions(code) if each.opcode in (_LOAD_FIELD, _FIELD_ADDRESS))
    return ((each.offset, each.operand) for each in reads)


def has_throw(code: bytes) -> bool:
    return any(each.opcode in _THROWS for each in instructions(code))


def may_leave_result_of_call(code: bytes, signature_of: Callable[[int], bytes | None]) -> bool:
    """Whether a statement has a call, and may leave a value on the stack for a later statement."""
    decoded = list(instructions(code))
    if not any(each.opcode in (*_CALLS, _NEW_OBJECT) for each in decoded):
        return False
    last = decoded[-1]
    if last.opcode in _CALLS:
        signature = signature_of(last.operand)
        return signature is None or parse_method(signature).returns_value
    if last.opcode in _STORES:
        return decoded[-2].opcode == _DUP
    return last.opcode not in (*_OTHER_CONSUMERS, *_BRANCHES, _SWITCH, *_ENDS_OF_FLOW)


def has_condition(code: bytes) -> bool:
    return any(len(each.successors) > 1 for each in instructions(code))


def assigns_variable(code: bytes) -> bool:
    """Whether a statement assigns a variable, or takes its address, as for a method that is inlined."""
    return any(each.opcode in _STORES or each.opcode in _ADDRESSES for each in instructions(code))


# ldc.i4 in its three forms; perhaps dup and stloc; and stfld.
_STORE = re.compile(
    rb"\x02(?:([\x16-\x1e])|\x1f(.)|\x20(....))(?:\x25(?:[\x0a-\x0d]|\x13.))?\x7d....\Z", re.DOTALL
)
_LDC_0, _LONGEST_STORE = 0x16, 14


def constant_stored_before(code: bytes, offset: int) -> int | None:
    """The constant that the instructions just before an offset store in a field of `this`, if they do."""
    store = _STORE.search(code[max(0, offset - _LONGEST_STORE) : offset])
    if store is None:
        return None
    short, byte, word = store.groups()
    return short[0] - _LDC_0 if short else int.from_bytes(byte or word, "little", signed=True)
