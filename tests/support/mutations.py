"""Spoils the bytes of a file or a table, for the property tests of decoders."""

import contextlib

from mixbt.formats.elf.file import Elf
from mixbt.model.errors import TargetError


def damaged(data, random):
    """A copy with a few bytes changed, and at times cut short."""
    copy = bytearray(data)
    for _ in range(random.choice((1, 2, 8))):
        copy[random.randrange(len(copy))] = random.choice((0, 0x7F, 0x80, 0xFF, random.randrange(256)))
    return bytes(copy[: random.randrange(len(copy))] if random.random() < 0.1 else copy)


def with_damaged_section(elf, name, random):
    section = elf.section(name)
    data = bytearray(elf.data)
    changed = damaged(data[section.offset : section.offset + section.size], random)
    data[section.offset : section.offset + section.size] = changed.ljust(section.size, b"\xff")
    return Elf(bytes(data), elf.path)


def count_refusals(read, inputs):
    """How many inputs raise TargetError. Any other exception fails the test."""
    accepted = total = 0
    for each in inputs:
        total += 1
        with contextlib.suppress(TargetError):
            read(each)
            accepted += 1
    return total - accepted
