"""Spoils the bytes of a file or a table, for the property tests of decoders."""

import contextlib
import copy

from mixbt.formats.elf.file import Elf
from mixbt.model.errors import TargetError

ODD_VALUES = (
    None,
    True,
    0,
    -1,
    1.5,
    1 << 70,
    float("inf"),
    float("nan"),
    "",
    "0x1",
    "\x1b[2J\ud800",
    [],
    {},
    [[]],
)


def damaged(data, random):
    """A copy with a few bytes changed, and at times cut short."""
    changed = bytearray(data)
    for _ in range(random.choice((1, 2, 8))):
        changed[random.randrange(len(changed))] = random.choice((0, 0x7F, 0x80, 0xFF, random.randrange(256)))
    return bytes(changed[: random.randrange(len(changed))] if random.random() < 0.1 else changed)


def with_damaged_section(elf, name, random):
    section = elf.section(name)
    data = bytearray(elf.data)
    changed = damaged(data[section.offset : section.offset + section.size], random)
    data[section.offset : section.offset + section.size] = changed.ljust(section.size, b"\xff")
    return Elf(bytes(data), elf.path)


def with_changed_member(document, random):
    """A copy of parsed JSON in which one member is missing, is of another kind, or is a copy of another."""
    holder = [copy.deepcopy(document)]
    places = list(_places(holder))
    (parent, key), (other, other_key) = random.choice(places), random.choice(places)
    if parent is not holder and random.random() < 0.1:
        del parent[key]
    else:
        parent[key] = copy.deepcopy(random.choice((*ODD_VALUES, other[other_key], [parent[key]])))
    return holder[0]


def _places(parent):
    for key in parent if isinstance(parent, dict) else range(len(parent)):
        yield parent, key
        if isinstance(parent[key], (dict, list)):
            yield from _places(parent[key])


def count_refusals(read, inputs):
    """How many inputs raise TargetError. Any other exception fails the test."""
    accepted = total = 0
    for each in inputs:
        total += 1
        with contextlib.suppress(TargetError):
            read(each)
            accepted += 1
    return total - accepted
