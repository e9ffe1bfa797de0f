"""What the slots of an interpreted frame hold, worked out from standard bytecode (JVM specification, 6.5).

A kind is one letter for each slot: I, F, L (any reference), J or D followed by HALF, or UNUSABLE.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from mixbt.formats.java.names import parameter_descriptors
from mixbt.formats.reader import ByteReader
from mixbt.model.errors import TargetError

REFERENCE = "L"
HALF = "-"
UNUSABLE = "X"
RETURN_ADDRESS = "R"

LDC, LDC_W, LDC2_W = 18, 19, 20
ILOAD, ILOAD_0, ALOAD_0, ISTORE, ISTORE_0, IINC = 21, 26, 42, 54, 59, 132
IFEQ, GOTO, JSR, RET, TABLESWITCH, LOOKUPSWITCH, IRETURN, RETURN = 153, 167, 168, 169, 170, 171, 172, 177
GETSTATIC, PUTSTATIC, GETFIELD, PUTFIELD = 178, 179, 180, 181
INVOKEVIRTUAL, INVOKESPECIAL, INVOKESTATIC, INVOKEINTERFACE, INVOKEDYNAMIC = 182, 183, 184, 185, 186
NEW, ATHROW, WIDE, MULTIANEWARRAY, IFNULL, IFNONNULL, GOTO_W, JSR_W = 187, 191, 196, 197, 198, 199, 200, 201
SHORT_BRANCHES = frozenset((*range(IFEQ, RET), IFNULL, IFNONNULL))

_MAX_STEPS = 2_000_000
_MAX_SLOT_COPIES = 200_000_000
_TYPES = ("I", "J-", "F", "D-", "L")
_LENGTHS = bytes(
    int(digit)
    for digit in "1" * 16 + "23233" + "2" * 5 + "1" * 28 + "2" * 5 + "1" * 73 + "3" + "1" * 20 + "3" * 16
    + "200" + "1" * 6 + "3" * 7 + "55323113311043355"
)  # fmt: skip
_ENDS_FLOW = frozenset((GOTO, GOTO_W, RET, TABLESWITCH, LOOKUPSWITCH, ATHROW, *range(IRETURN, RETURN + 1)))
# The slots that pop, dup and swap leave, as positions among those that they take.
_SHUFFLES = {
    87: (1, ()),
    88: (2, ()),
    89: (1, (0, 0)),
    90: (2, (1, 0, 1)),
    91: (3, (2, 0, 1, 2)),
    92: (2, (0, 1, 0, 1)),
    93: (3, (1, 2, 0, 1, 2)),
    94: (4, (2, 3, 0, 1, 2, 3)),
    95: (2, (1, 0)),
}
# Runs of opcodes from the given one: the number of slots that each pops, then the kinds that it pushes.
_EFFECT_RUNS = {
    0: "0 0L 0I 0I 0I 0I 0I 0I 0I 0J- 0J- 0F 0F 0F 0D- 0D- 0I 0I",
    46: "2I 2J- 2F 2D- 2L 2I 2I 2I",
    79: "3 4 3 4 3 3 3 3",
    96: "2I 4J- 2F 4D- " * 5 + "1I 2J- 1F 2D- " + "2I 3J- " * 3 + "2I 4J- " * 3 + "0",
    133: "1J- 1F 1D- 2I 2F 2D- 1I 1J- 1D- 2I 2J- 2F 1I 1I 1I 4I 2I 2I 4I 4I",
    153: "1 " * 6 + "2 " * 8 + "0 0R 0 1 1 0 0 0 0 0 0",
    187: "0L 1L 1L 1I 1 1L 1I 1 1",
    198: "1 1 0 0R",
}
_EFFECTS = {
    opcode: (int(effect[0]), effect[1:])
    for first, run in _EFFECT_RUNS.items()
    for opcode, effect in enumerate(run.split(), first)
}

DescriptorAt = Callable[[int, int], str]
"""From the opcode and index of an ldc, field or invoke instruction to the descriptor of what it names."""


class Handler(NamedTuple):
    start: int
    end: int
    target: int


class SlotKinds(NamedTuple):
    local: str
    stack: str
    """Bottom first."""


class _Instruction(NamedTuple):
    opcode: int
    end: int
    targets: Sequence[int] = ()
    slot: int = 0
    loads: str = ""
    stores: str = ""


def kinds_of(descriptors: Iterable[str]) -> str:
    wide = {"J": "J-", "D": "D-", "F": "F", "V": "", "L": REFERENCE, "[": REFERENCE}
    return "".join(wide.get(descriptor[:1], "I") for descriptor in descriptors)


def fixed_length(opcode: int) -> int:
    """Zero for the switches and `wide`."""
    if opcode >= len(_LENGTHS):
        raise TargetError(f"{opcode} is not a Java opcode")
    return _LENGTHS[opcode]


class Flow:
    """The control flow of one method. A bytecode index may point anywhere inside an instruction.

    Only branch offsets, local indexes and array dimensions are read: other operands may be the VM's own.
    """

    def __init__(self, code: bytes, handlers: Sequence[Handler] = ()) -> None:
        self._code = code
        self._handlers = handlers
        self._instructions: dict[int, _Instruction] = {}
        at = 0
        while at < len(code):
            self._instructions[at] = instruction = _decode(code, at)
            at = instruction.end
        self._starts = list(self._instructions)
        if not code or at != len(code) or len(self._starts) * len(handlers) > 16 * _MAX_STEPS:
            raise TargetError("a method's bytecode is malformed or too large to analyse")
        self._after_jsr = [each.end for each in self._instructions.values() if each.opcode in (JSR, JSR_W)]

    def start_of(self, bci: int) -> int:
        if not 0 <= bci < len(self._code):
            raise TargetError(f"bytecode index {bci} is outside its method")
        return self._starts[bisect_right(self._starts, bci) - 1]

    def live_locals(self, bci: int) -> dict[int, str]:
        """The locals that some path from here reads before it writes them, with the kinds read."""
        live: dict[int, str] = {}
        # For each instruction, the locals that some path has brought there unwritten, as bits.
        reached: dict[int, int] = {}
        pending = [(self.start_of(bci), -1)]
        for _ in range(_MAX_STEPS):
            if not pending:
                return live
            at, unwritten = pending.pop()
            unwritten &= ~reached.get(at, 0)
            if not unwritten:
                continue
            reached[at] = reached.get(at, 0) | unwritten
            instruction = self._at(at)
            pending.extend((target, unwritten) for target in self._catchers(at))
            for slot, kind in enumerate(instruction.loads, instruction.slot):
                if unwritten >> slot & 1:
                    live[slot] = kind
            unwritten &= ~((1 << len(instruction.stores)) - 1 << instruction.slot)
            pending.extend((target, unwritten) for target in self._successors(instruction))
        raise TargetError("a method's bytecode is too large to analyse")

    def between(self, starts: Iterable[int] | None, ends: Iterable[int] | None) -> set[int]:
        """The given instructions, and all on a path from a start to an end.

        None stands for every instruction.
        """
        forward = {
            at: [*self._successors(each), *self._catchers(at)] for at, each in self._instructions.items()
        }
        backward: dict[int, list[int]] = {}
        for at, targets in forward.items():
            for target in targets:
                backward.setdefault(target, []).append(at)
        on_path, given = set(forward), set()
        for bcis, edges in ((starts, forward), (ends, backward)):
            if bcis is not None:
                origins = set(map(self.start_of, bcis))
                on_path &= _reachable(origins, edges)
                given |= origins
        return on_path | given

    def is_call(self, bci: int) -> bool:
        return INVOKEVIRTUAL <= self._at(bci).opcode <= INVOKEDYNAMIC

    def kinds(self, bci: int, arguments: str, max_locals: int, descriptor_at: DescriptorAt) -> SlotKinds:
        """The kinds of the slots before the instruction runs: a call's arguments are still on the stack.

        `arguments` are kinds.
        """
        goal = self.start_of(bci)
        states = {0: SlotKinds(arguments.ljust(max_locals, UNUSABLE), "")}
        pending = [0]
        budget = _MAX_SLOT_COPIES
        while pending:
            at = pending.pop()
            before, instruction = states[at], self._at(at)
            after = self._execute(at, instruction, before, descriptor_at)
            edges = [(target, SlotKinds(before.local, REFERENCE)) for target in self._catchers(at)]
            if instruction.opcode in (JSR, JSR_W):
                # A subroutine leaves the caller's stack and the locals that it does not use as they were.
                edges += [(instruction.targets[0], after), (instruction.end, before)]
            elif instruction.opcode != RET:
                edges += [(target, after) for target in self._successors(instruction)]
            for target, state in edges:
                known = states.get(target)
                merged = state if known is None else SlotKinds(*map(_merge, known, state))
                budget -= 100 + len(merged.local) + len(merged.stack)
                if merged != known:
                    states[target] = merged
                    pending.append(target)
            if budget < 0:
                raise TargetError("a method's bytecode is too large to analyse")
        if goal not in states:
            raise TargetError(f"bytecode index {bci} cannot be reached")
        return states[goal]

    def _at(self, at: int) -> _Instruction:
        instruction = self._instructions.get(at)
        if instruction is None:
            raise TargetError(f"a method's bytecode leads to index {at}, where no instruction starts")
        return instruction

    def _catchers(self, at: int) -> list[int]:
        return [target for start, end, target in self._handlers if start <= at < end]

    def _successors(self, instruction: _Instruction) -> Sequence[int]:
        if instruction.opcode == RET:
            return self._after_jsr
        if instruction.opcode in _ENDS_FLOW:
            return instruction.targets
        return (instruction.end, *instruction.targets)

    def _execute(
        self, at: int, instruction: _Instruction, state: SlotKinds, descriptor_at: DescriptorAt
    ) -> SlotKinds:
        local, stack = state
        opcode = instruction.opcode
        if opcode in _EFFECTS:
            popped, pushed = _EFFECTS[opcode]
        elif instruction.loads or instruction.stores:
            popped, pushed = len(instruction.stores), instruction.loads
        elif opcode in _SHUFFLES:
            popped, order = _SHUFFLES[opcode]
            pushed = "".join(stack[index - popped] for index in order) if popped <= len(stack) else ""
        elif opcode == MULTIANEWARRAY:
            popped, pushed = self._code[at + 3], REFERENCE
        else:
            popped, pushed = _described_effect(opcode, descriptor_at(opcode, at))
        if popped > len(stack) or instruction.slot + len(instruction.stores) > len(local):
            raise TargetError(f"the instruction at bytecode index {at} does not fit its frame")
        if instruction.stores:
            slot = instruction.slot
            stored = RETURN_ADDRESS if stack[-1] == RETURN_ADDRESS else instruction.stores
            # Overwriting half of a long or double spoils the other half.
            head = local[: slot - 1] + UNUSABLE if slot and local[slot] == HALF else local[:slot]
            tail = local[slot + len(stored) :]
            local = head + stored + (UNUSABLE + tail[1:] if tail[:1] == HALF else tail)
        return SlotKinds(local, stack[: len(stack) - popped] + pushed)


def _described_effect(opcode: int, descriptor: str) -> tuple[int, str]:
    if opcode >= INVOKEVIRTUAL:
        receiver = opcode not in (INVOKESTATIC, INVOKEDYNAMIC)
        popped = receiver + len(kinds_of(parameter_descriptors(descriptor)))
        return popped, kinds_of([descriptor.rpartition(")")[2]])
    value = kinds_of([descriptor])
    receiver = opcode in (GETFIELD, PUTFIELD)
    return (receiver + len(value), "") if opcode in (PUTSTATIC, PUTFIELD) else (receiver, value)


def _merge(known: str, other: str) -> str:
    if known == other:
        return known
    if len(known) != len(other):
        raise TargetError("two paths through a method's bytecode leave different stack depths")
    merged = "".join(a if a == b else UNUSABLE for a, b in zip(known, other))
    return merged.replace(UNUSABLE + HALF, UNUSABLE * 2)


def _decode(code: bytes, at: int) -> _Instruction:
    reader = ByteReader(code, at, ">")
    opcode = reader.u8()
    end = at + fixed_length(opcode)
    read_slot: Callable[[], int] = reader.u8
    if opcode == WIDE:
        opcode, read_slot = reader.u8(), reader.u16
        end = at + (6 if opcode == IINC else 4)
        if not (opcode in (IINC, RET) or 0 <= opcode - ILOAD < 5 or 0 <= opcode - ISTORE < 5):
            raise TargetError(f"the instruction at bytecode index {at} has no wide form")
    for general, numbered in ((ILOAD, ILOAD_0), (ISTORE, ISTORE_0)):
        if general <= opcode < numbered + 4 * len(_TYPES):
            index, slot = (
                (opcode - general, read_slot()) if opcode < numbered else divmod(opcode - numbered, 4)
            )
            loads, stores = (_TYPES[index], "") if general == ILOAD else ("", _TYPES[index])
            return _Instruction(opcode, end, (), slot, loads, stores)
    if opcode in (IINC, RET):
        return _Instruction(opcode, end, (), read_slot(), "I" if opcode == IINC else RETURN_ADDRESS)
    if opcode in SHORT_BRANCHES:
        return _Instruction(opcode, end, (at + reader.i16(),))
    if opcode in (GOTO_W, JSR_W):
        return _Instruction(opcode, end, (at + reader.i32(),))
    if opcode in (TABLESWITCH, LOOKUPSWITCH):
        offsets = switch_offsets(reader, opcode)
        return _Instruction(opcode, reader.position, [at + offset for offset in offsets])
    return _Instruction(opcode, end)


def switch_offsets(reader: ByteReader, opcode: int) -> list[int]:
    """Reads from just after a switch's opcode to its end."""
    reader.skip(-reader.position % 4)
    offsets = [reader.i32()]
    if opcode == TABLESWITCH:
        low, high = reader.i32(), reader.i32()
        offsets += [reader.i32() for _ in range(low, high + 1)]
    else:
        offsets += [(reader.i32(), reader.i32())[1] for _ in range(reader.i32())]
    return offsets


def _reachable(origins: set[int], edges: dict[int, list[int]]) -> set[int]:
    reached, pending = set(origins), list(origins)
    while pending:
        new = set(edges.get(pending.pop(), ())) - reached
        reached |= new
        pending += new
    return reached
