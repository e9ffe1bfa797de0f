"""Follows links in the target's memory, which may lead in a circle or on for ever."""

from collections.abc import Callable, Hashable, Iterator

from mixbt.model.errors import TargetError
from mixbt.model.frames import MAX_FRAMES


def follow(first: int, next_of: Callable[[int], int], what: str, *, end: int = 0) -> Iterator[int]:
    """The address of each node of a linked list. TargetError, which names `what`, follows the good part."""
    visit = cycle_guard(what)
    while first != end:
        visit(first)
        yield first
        first = next_of(first)


def cycle_guard(what: str) -> Callable[[Hashable], None]:
    """A function to call with each node of one walk. It raises TargetError at a repeat, or at too many."""
    seen: set[Hashable] = set()

    def visit(node: Hashable) -> None:
        if node in seen:
            raise TargetError(f"{what} has a cycle")
        if len(seen) >= MAX_FRAMES:
            raise TargetError(f"{what} has more than {MAX_FRAMES:,} entries")
        seen.add(node)

    return visit
