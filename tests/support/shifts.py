"""Judges what is shown when one entry of a layout is wrong: it may be less than the truth, never another."""

from typing import NamedTuple

from mixbt.model.frames import MachineFrame, ManagedFrame
from mixbt.model.values import Array, Object, String, Unavailable
from mixbt.render.values import Limits, children, format_value, read_variables
from mixbt.walk.walker import known_threads, walk

LIMITS = Limits()
DEPTH = 2
NAMELESS = ("unknown", "native function", "generated code")


class Reading(NamedTuple):
    facts: set
    """Each names a frame by its stack address, and says one thing of it."""
    notes: set


def read(session, tids, *, values=True):
    facts, notes = set(), set()
    for thread in (thread for tid in tids for thread in known_threads(session, tid)):
        for entry in walk(session, thread):
            if isinstance(entry, ManagedFrame):
                facts.update(_of_frame(entry, values))
                notes.add(entry.site.uncertain)
            elif isinstance(entry, MachineFrame):
                facts.add((entry.sp, entry.pc))
            else:
                notes.add(entry)
    return Reading(facts, notes | set(session.problems()))


def _of_frame(frame, values):
    site = frame.site
    if site.function in NAMELESS or site.kind == "stub":
        return
    key = (frame.fp, site.function)
    yield key
    if site.line is not None:
        yield (*key, site.file, site.line, site.column)
    for variables in (frame.arguments, frame.local_variables) if values else ():
        for name, value in read_variables(variables):
            yield from _of_value((*key, name), value, DEPTH)


def _of_value(path, value, depth):
    if value is None or isinstance(value, Unavailable):
        return
    if isinstance(value, (Array, Object)):
        yield (*path, value.type_name, value.length if isinstance(value, Array) else value.address)
        for name, child in children(value, 8) if depth else ():
            yield from _of_value((*path, name), child, depth - 1)
    elif not (text := format_value(value, LIMITS)).startswith("<") or not isinstance(value, String):
        yield (*path, text)


def faults(sound, shifted):
    """What is wrong with the second reading; empty if nothing is."""
    found = sorted(map(repr, shifted.facts - sound.facts))[:3]
    if not found and shifted.facts != sound.facts and shifted.notes <= sound.notes:
        found = [f"{len(sound.facts - shifted.facts)} facts are left out with no note"]
    return found
