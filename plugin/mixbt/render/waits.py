"""The lock lines under a frame."""

from __future__ import annotations

from mixbt.model.locks import Activity, Owner, Wait
from mixbt.render.text import printable, quoted

_INDENT = " " * 6


def carrying(activity: Activity) -> str:
    """What follows the name of a carrier of a virtual thread."""
    return f" carrying {quoted(activity.carries)}" if activity.carries else ""


def wait_line(wait: Wait) -> str:
    return _INDENT + printable(waiting(wait))


def hold_line(monitor: str) -> str:
    return f"{_INDENT}holds {printable(monitor)}"


def waiting(wait: Wait) -> str:
    """A wait as a predicate: `waits for the monitor of shop.Ledger@0xffd1a9a8, which 4712 holds`."""
    return f"waits{' with a time limit' if wait.timed else ''} for {awaited(wait)}"


def awaited(wait: Wait) -> str:
    """What is waited for, and who holds it or why that is not said."""
    if wait.owners and wait.is_lock:
        verb = "holds" if len(wait.owners) == 1 else "hold"
        held = f"{wait.description}, which {', '.join(map(_owner, wait.owners))} {verb}"
        return f"{held} {wait.held_how}" if wait.held_how else held
    return f"{wait.description}; {wait.note}" if wait.note else wait.description


def _owner(owner: Owner) -> str:
    if isinstance(owner, int):
        return str(owner)
    return quoted(owner.name or "") if owner.tid is None else str(owner.tid)
