"""Judges what is shown when one entry of a layout is wrong: it may be less than the truth, never another."""

from typing import NamedTuple

from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame, ManagedFrame
from mixbt.model.values import Array, Literal, Object
from mixbt.render.values import Limits, format_value, read_variables
from mixbt.walk.walker import known_threads, walk

LIMITS = Limits()
DEPTH, MEMBERS = 2, 6
NAMELESS = ("unknown", "native function", "generated code")


class Reading(NamedTuple):
    facts: set
    """Each names a frame by its stack address, and says one thing of it."""
    notes: set


def read(session, tids):
    facts, notes = set(), set()
    for thread in (thread for tid in tids for thread in known_threads(session, tid)):
        for entry in walk(session, thread):
            if isinstance(entry, ManagedFrame):
                for found in _of_frame(entry):
                    (notes if isinstance(found, str) else facts).add(found)
                notes.add(entry.site.uncertain)
            elif isinstance(entry, MachineFrame):
                facts.add((entry.sp, entry.pc))
            else:
                notes.add(str(entry))
    return Reading(facts, notes | set(session.problems()))


def _of_frame(frame):
    """Facts are tuples. A string is what says, in place of a value, that it is unknown."""
    site = frame.site
    if site.function in NAMELESS or site.kind == "stub":
        return
    # Where its JS name cannot be read, a builtin has that of its C++ function.
    key = (frame.fp, site.kind if site.kind == "builtin" else site.function)
    yield key
    if site.line is not None:
        yield (*key, site.file, site.line, site.column)
    for variables in (frame.arguments, frame.local_variables):
        for name, value in read_variables(variables):
            yield from _of_value((*key, name), value, DEPTH)


def _of_value(path, value, depth):
    if not isinstance(value, (Array, Object)):
        text = format_value(value, LIMITS)
        is_unknown = text.startswith("<") and not isinstance(value, Literal)
        yield f"{path} {text}" if is_unknown else (*path, text)
        return
    if value.type.name.startswith("<"):
        yield f"{path} {value.type.name}"
        return
    yield (*path, value.type.name, value.length if isinstance(value, Array) else value.address)
    if not depth:
        return
    try:
        members = value.fields() if isinstance(value, Object) else value.children(0, MEMBERS)
    except TargetError as error:
        yield str(error)
        return
    for name, child in members[:MEMBERS]:
        yield from _of_value((*path, name), child, depth - 1)


def faults(sound, shifted):
    """What is wrong with the second reading; empty if nothing is."""
    found = sorted(map(repr, shifted.facts - sound.facts))[:3]
    if not found and shifted.facts != sound.facts and shifted.notes <= sound.notes:
        found = [f"{len(sound.facts - shifted.facts)} facts are left out with no note"]
    return found
