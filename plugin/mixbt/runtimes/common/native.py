"""A look ahead along native frames, by unwind tables alone. The real walk, in `walk/`, has more means."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from mixbt.lookup.evaluate import unwind
from mixbt.lookup.index import Lookup
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame
from mixbt.model.rules import UnwindRule
from mixbt.process.target import Target

MAX_NATIVE_FRAMES = 10_000


class UnwindError(TargetError):
    """The native frames could not be followed to the end of the stack."""


def caller_of(target: Target, rule: UnwindRule | None, frame: MachineFrame) -> MachineFrame | None:
    """The caller that a rule gives. None with no rule, and at the end of the stack."""
    caller = rule and unwind(rule, frame, target.memory, target.arch)
    return caller if caller and (caller.pc or caller.interrupted) else None


def native_frames(
    target: Target,
    lookup: Lookup,
    frame: MachineFrame | None,
    *,
    own_rule: Callable[[MachineFrame], UnwindRule | None] = lambda _: None,
    limit: int = MAX_NATIVE_FRAMES,
) -> Iterator[MachineFrame]:
    """A frame and then its callers. UnwindError follows them unless they reach the end of the stack.

    `own_rule` gives the runtime's rule for a frame, if it has one. That goes before the tables.
    """
    for _ in range(limit):
        if frame is None:
            return
        yield frame
        try:
            rule = own_rule(frame) or lookup.unwind_rule(frame.lookup_pc)
            if rule is None:
                raise TargetError(f"no unwind table covers {frame.pc:#x}")
            frame = caller_of(target, rule, frame)
        except TargetError as error:
            raise UnwindError(error.cause, error.remedy) from error
    raise UnwindError(f"stopped at the limit of {limit:,} native frames")
