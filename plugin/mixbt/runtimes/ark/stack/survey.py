"""Decides whether an address is an Ark frame, and in which numbering, from the frames themselves."""

from __future__ import annotations

from itertools import islice
from typing import NamedTuple

from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.process.target import Target
from mixbt.runtimes.ark.code.functions import Functions
from mixbt.runtimes.ark.code.scripts import Scripts
from mixbt.runtimes.ark.heap.objects import Heap, is_pointer
from mixbt.runtimes.ark.layout.frame_types import (
    ASM_INTERPRETER,
    ASM_INTERPRETER_ENTRY,
    BUILTIN_WITH_ARGV,
    FUNCTION,
    IN_BASELINE_CODE,
    INTERPRETER,
    INTERPRETER_CONSTRUCTOR,
    INTERPRETER_FAST_NEW,
    LEAVE,
    LEAVE_WITH_ARGV,
    NUMBERINGS,
    OPTIMIZED_ENTRY,
    FrameType,
    Numbering,
    Role,
)
from mixbt.runtimes.ark.layout.releases import RELEASES
from mixbt.runtimes.ark.stack.chain import Record, arguments_below, native_caller, records
from mixbt.runtimes.common.caches import per_stop

_FRAMES_SURVEYED = 48
_FRAMES_BEFORE_ENTRY = 2
_STRONG, _WEAK = 2, 1
# One release's common types have the numbers of these in the release before it.
_RARE_TYPES = (INTERPRETER_CONSTRUCTOR, INTERPRETER_FAST_NEW)


class _Score(NamedTuple):
    methods: int
    """The evidence from frames of JS methods, which is the hardest to meet by chance."""
    evidence: int
    intact: bool
    common_types: int


_REFUTED = _Score(methods=0, evidence=0, intact=False, common_types=-1)


def _is_long_enough(record: Record, depth: int) -> bool:
    """Whether the chain is no accident by its shape alone. C frames are linked through another slot."""
    if record.type is OPTIMIZED_ENTRY:
        return depth >= _FRAMES_BEFORE_ENTRY
    return record.type.role is Role.INTERPRETED and depth == _FRAMES_SURVEYED - 1


class Surveyor:
    def __init__(self, target: Target, heap: Heap, functions: Functions, scripts: Scripts) -> None:
        self.proven: Numbering | None = None
        self._target = target
        self._numberings = [numbering.sized(target.arch.pointer_size) for numbering in NUMBERINGS]
        self._heap = heap
        self._functions = functions
        self._scripts = scripts

    @per_stop
    def numbering_at(self, fp: int) -> Numbering | None:
        """The numbering of frame types in which a chain of frames starts at `fp`, if the frames prove one."""
        if fp % WORD or fp <= 0 or not self._target.memory.readable(fp - self._target.arch.pointer_size):
            return None
        return self._survey(fp)

    def numbering_if_damaged(self, fp: int) -> Numbering | None:
        """The numbering that gets furthest along a chain that breaks off before it proves any.

        It is for an address that the VM says is a frame, and serves to say where the chain breaks.
        """
        scores = {index: self._score(fp, numbering) for index, numbering in enumerate(self._numberings)}
        if any(score.intact for score in scores.values()):
            return None
        if all(score is _REFUTED for score in scores.values()):
            self._target.report("JS frames are left out: their types are numbered as in no known Ark release")
            return None
        return self._numberings[max(scores, key=lambda index: scores[index].common_types)]

    def is_intact(self, fp: int, numbering: Numbering) -> bool:
        return self._score(fp, numbering).intact

    def _survey(self, fp: int) -> Numbering | None:
        if self.proven:
            return self.proven if self._score(fp, self.proven, enough=_WEAK).evidence else None
        scores = [self._score(fp, numbering) for numbering in self._numberings]
        # Scoring has resolved functions, whose layout rules some numberings out.
        fitting = self._fitting_the_heap()
        ranks = {
            (numbering in fitting, score, -index): numbering
            for index, (numbering, score) in enumerate(zip(self._numberings, scores))
            if (score.evidence if numbering in fitting else score.methods and score.intact)
        }
        if not ranks:
            return None
        fits, score, _ = best = max(ranks)
        if score.methods and score.intact and sum(rank[:2] == (fits, score) for rank in ranks) == 1:
            self.proven = ranks[best]
        return ranks[best]

    def _fitting_the_heap(self) -> list[Numbering]:
        known, layout = self._heap.release, self._functions.layout
        releases = [known] if known else [release for release in RELEASES if layout in (None, release.method)]
        names = {numbering.name for release in releases for numbering in release.numberings}
        return [numbering for numbering in self._numberings if numbering.name in names]

    def _score(self, fp: int, numbering: Numbering, enough: int | None = None) -> _Score:
        methods = evidence = common = 0
        intact = True
        # A chain is all on the machine stack, or all on the C++ interpreter's own.
        stacks = set()
        try:
            for depth, record in enumerate(islice(records(self._target, numbering, fp), _FRAMES_SURVEYED)):
                stacks.add(record.type.on_side_stack)
                if self.proven is None and (len(stacks) > 1 or self._is_mistyped(record)):
                    return _REFUTED
                weight = self._evidence(record)
                evidence += weight + _is_long_enough(record, depth)
                methods += weight if record.type.role in (Role.INTERPRETED, Role.COMPILED) else 0
                common += record.type.wide not in _RARE_TYPES
                if enough and evidence >= enough:
                    break
        except TargetError:
            intact = False
        return _Score(methods, evidence, intact, common)

    def _is_mistyped(self, record: Record) -> bool:
        """Whether the frame is plainly of another type than the numbering says."""
        kind, fp, _ = record
        word = self._target.memory.u64
        if kind.role is Role.BUILTIN and kind.function is not None:
            return self._functions.resolve(word(fp + kind.function)) is not None
        if kind in (LEAVE, LEAVE_WITH_ARGV):
            # A builtin's frame has the thread there.
            return is_pointer(word(fp + kind.offsets["runtime call id"]))
        if kind.role is not Role.INTERPRETED:
            return False
        pc = self._target.memory.pointer(fp + kind.offsets["bytecode pc"])

        def runs(interpreter: FrameType) -> bool:
            function = self._functions.resolve(word(fp + interpreter.offsets[FUNCTION]))
            return function is not None and 0 <= pc - function.method.start < function.method.size

        return not runs(kind) and runs(ASM_INTERPRETER if kind.on_side_stack else INTERPRETER)

    def _evidence(self, record: Record) -> int:
        kind, fp, _ = record
        word = self._target.memory.u64
        if kind.role is Role.ENTRY:
            native_caller(self._target, kind, fp)
            # The other entry frame has the number 1, which is no rare word on a stack.
            return _WEAK if kind is ASM_INTERPRETER_ENTRY else 0
        if kind is BUILTIN_WITH_ARGV:
            return _WEAK if self._heap.recognise(word(arguments_below(self._target, fp)[0])) else 0
        if kind.function is None:
            return 0
        function = word(fp + kind.function)
        resolved = None if kind.role is Role.BUILTIN else self._functions.resolve(function)
        if kind.role is Role.COMPILED and resolved:
            return _STRONG
        if kind.role in (Role.BUILTIN, Role.COMPILED):
            return _WEAK if self._heap.recognise(function) else 0
        pc = self._target.memory.pointer(fp + kind.offsets["bytecode pc"])
        if resolved and (0 <= pc - resolved.method.start <= resolved.method.size or pc == IN_BASELINE_CODE):
            return _STRONG
        return _WEAK if self._scripts.in_bytecode_file(pc) else 0
