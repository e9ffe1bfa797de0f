"""Which Java methods and lines a compiled method is in, at an instruction that has no record of its own.

The thread is somewhere between a safepoint that it may have passed last and one that it may reach next.
Only what holds on every way through the bytecode from the ones to the others is certain.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from mixbt.arch.decoders import decoder_for
from mixbt.arch.instructions import BRANCH, CALL, HALT, INDIRECT, JUMP, NEXT, Instruction
from mixbt.model.arch import Arch
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame, Site
from mixbt.model.log import dropping
from mixbt.runtimes.hotspot.code.bytecodes import flow_of
from mixbt.runtimes.hotspot.code.code_cache import CompiledMethod, Safepoint
from mixbt.runtimes.hotspot.code.metadata import Method
from mixbt.runtimes.hotspot.vm import Vm

_NO_LINE = "the JIT has recorded no place here, so the line and any methods inlined at it are left out"
_NO_INLINED = "the JIT has recorded no place here, so any methods inlined at this line are left out"
_MAX_CODE_SIZE = 128 << 10
_KEPT_METHODS = 64


class CertainPlace(NamedTuple):
    """The methods and sites that are certain at an instruction between safepoints, innermost first."""

    methods: list[Method]
    sites: list[Site]


def certain_place(vm: Vm, code: CompiledMethod, frame: MachineFrame) -> CertainPlace:
    """What is certain of a frame between safepoints: at the least, the compiled method with no line."""
    with dropping(TargetError):
        body = _Body(vm, code)
        at = frame.pc if frame.interrupted else body.ending_at.get(frame.pc)
        if at in body.instructions:
            if recorded := body.own_record(at):
                return CertainPlace(recorded.methods, recorded.sites())
            return _shared_place(code.method, body.passed_before(at), body.reached_after(at))
    return CertainPlace([code.method], [code.method.site("jit", None)._replace(uncertain=_NO_LINE)])


class _Flow(NamedTuple):
    instructions: dict[int, Instruction]
    ending_at: dict[int, int]
    predecessors: dict[int, list[int]]


@lru_cache(_KEPT_METHODS)
def _flow(arch: Arch, start: int, size: int, data: bytes) -> _Flow:
    """A method's instructions and jumps. They follow from its bytes alone, so they serve later stops too."""
    decoder, flow = decoder_for(arch), _Flow({}, {}, {})
    at, end = start, start + size
    while at < end:
        flow.instructions[at] = instruction = decoder.decode(data[at - start : at - start + decoder.MAX_SIZE])
        flow.ending_at[at + instruction.size] = at
        for target in _successors(at, instruction):
            flow.predecessors.setdefault(target, []).append(at)
        at += instruction.size
    if any(start <= to < end and to not in flow.instructions for to in flow.predecessors):
        raise TargetError("the compiled method has data among its instructions")
    return flow


def _successors(at: int, instruction: Instruction) -> Iterable[int]:
    size, _, flow, distance = instruction[:4]
    if flow in (NEXT, CALL, BRANCH):
        yield at + size
    if flow in (BRANCH, JUMP):
        yield at + (distance or 0)


class _Body:
    """The flow of control in a compiled method. Among safepoints, None stands for any place in it."""

    def __init__(self, vm: Vm, code: CompiledMethod) -> None:
        self._code = code
        self._is_safepoint = partial(vm.oop_maps.is_safepoint, code)
        start, size = code.verified_entry, code.stubs_start - code.verified_entry
        if size > _MAX_CODE_SIZE:
            raise TargetError("the compiled method is too large to analyse")
        data = vm.memory.read(start, size + decoder_for(vm.arch).MAX_SIZE)
        self.instructions, self.ending_at, self._predecessors = _flow(vm.arch, start, size, data)

    def own_record(self, at: int) -> Safepoint | None:
        """The safepoint of this instruction, or of the call that has just returned to it."""
        if own := self._safepoint_of(at):
            return own
        before = self.ending_at.get(at)
        if before is not None and self.instructions[before].flow == CALL and self._is_safepoint(at):
            return self._code.safepoint(at) if len(self.passed_before(at)) == 1 else None
        return None

    def passed_before(self, start: int) -> list[Safepoint | None]:
        entered_by_exceptions = self._code.exception_entries()
        # A switch may lead anywhere.
        switches = [at for at, instruction in self.instructions.items() if instruction.flow == INDIRECT]
        found: list[Safepoint | None] = []
        pending = [start, *switches]
        seen: set[int] = set()
        while pending:
            at = pending.pop()
            if at in entered_by_exceptions or at not in self._predecessors:
                found.append(None)
            for before in set(self._predecessors.get(at, ())) - seen:
                seen.add(before)
                if safepoint := self._safepoint_of(before):
                    found.append(safepoint)
                else:
                    pending.append(before)
        return found

    def reached_after(self, start: int) -> list[Safepoint | None]:
        found: list[Safepoint | None] = []
        pending, seen = [start], {start}
        while pending:
            at = pending.pop()
            if at not in self.instructions:
                found.append(None)
            elif safepoint := self._safepoint_of(at):
                found.append(safepoint)
            else:
                following = set(_successors(at, self.instructions[at]))
                if not following and self.instructions[at].flow != HALT:
                    found.append(None)
                pending += following - seen
                seen |= following
        return found or [None]

    def _safepoint_of(self, at: int) -> Safepoint | None:
        """An instruction's safepoint.

        A call's is recorded at its return address; a poll's or a null check's at the instruction.
        """
        instruction, before = self.instructions[at], self.ending_at.get(at)
        if instruction.flow == CALL:
            at += instruction.size
        elif before is not None and self.instructions[before].flow == CALL:
            return None
        return self._code.safepoint(at) if self._is_safepoint(at) else None


def _shared_place(
    method: Method, before: Sequence[Safepoint | None], after: Sequence[Safepoint | None]
) -> CertainPlace:
    """What the safepoints before and after have in common.

    It goes inwards for as long as the thread cannot have left the one inlined call that all are in.
    """
    place = CertainPlace([], [])
    depth = 1
    while True:
        flow = flow_of(method)
        span = flow.between(_indexes(before, depth), _indexes(after, depth))
        kind = "jit" if depth == 1 else "inlined"
        callees = {_inlined_method(safepoint, depth) for safepoint in (*before, *after)}
        callee = callees.pop() if len(span) == len(callees) == 1 else None
        site = method.site(kind, min(span))
        if len(span) > 1:
            sites = {method.site(kind, bci)._replace(offset=None) for bci in span}
            site = sites.pop() if len(sites) == 1 else method.site(kind, None)
        if callee is None and site.line is None:
            site = site._replace(uncertain=_NO_LINE)
        elif callee is None and any(map(flow.is_call, span)):
            site = site._replace(uncertain=_NO_INLINED)
        place.methods.insert(0, method)
        place.sites.insert(0, site)
        if callee is None:
            return place
        method, depth = callee, depth + 1


def _indexes(safepoints: Sequence[Safepoint | None], depth: int) -> list[int] | None:
    """The bytecode indexes in the method that is so many from the outside. None if it may be any."""
    known = [max(safepoint.scopes[-depth].bci, 0) for safepoint in safepoints if safepoint]
    return known if known and len(known) == len(safepoints) else None


def _inlined_method(safepoint: Safepoint | None, depth: int) -> Method | None:
    return safepoint.methods[-depth - 1] if safepoint and len(safepoint.methods) > depth else None
