"""The abbreviations that give the layouts of a unit's entries (DWARF 5, section 7.5.3).

pyelftools only names the constants, since its own parser is several times slower.
"""

from __future__ import annotations

import re
from functools import lru_cache
from struct import Struct
from typing import NamedTuple

from mixbt.formats.dwarf.forms import FormSizes
from mixbt.formats.dwarf.sections import DebugSection
from mixbt.formats.lean_import import lean_import
from mixbt.formats.reader import ByteReader
from mixbt.model.errors import TargetError

with lean_import():
    from elftools.dwarf.enums import ENUM_DW_AT, ENUM_DW_TAG, DW_FORM_raw2name

_TAGS = {number: name for name, number in ENUM_DW_TAG.items()}
_ATTRIBUTES = {number: name for name, number in ENUM_DW_AT.items()}

_NUMBER = rb"[\x80-\xff]*[\x00-\x7f]"
_NOT_ZERO = rb"(?:[\x01-\x7f]|[\x80-\xff]+[\x00-\x7f])"
_FORM = rb"(?:[\x00-\x20\x22-\x7f]|[\x21\x80-\xff]%b)" % _NUMBER
"""A constant follows DW_FORM_implicit_const, which is 0x21."""
_DECLARATION = re.compile(rb"(%b)(%b[\x00\x01](?:%b%b)*)\x00\x00" % (_NOT_ZERO, _NUMBER, _NOT_ZERO, _FORM))
"""A code, and then a tag, whether there are children, and the attributes."""
_WINDOW = 4096
_STRUCT_CODES = {1: "B", 2: "H", 4: "I", 8: "Q"}


class Abbreviation(NamedTuple):
    tag: str
    has_children: bool
    head: Struct
    """Reads the first values at once, as far as they are plain integers."""
    head_names: list[str]
    head_forms: list[str]
    tail: list[tuple[str, str, int]]
    """The name, form and implicit constant of each further attribute."""
    sizes: list[int]
    """Of all the values, with each run of fixed sizes added up."""
    ends_in_sibling: bool
    has_code: bool


class Abbreviations(dict[int, Abbreviation]):
    """One table, by code. It is searched only as far as the wanted one, and no other is decoded."""

    def __init__(self, section: DebugSection, offset: int, sizes: FormSizes) -> None:
        super().__init__()
        self._section, self._next, self._sizes = section, offset, sizes
        self._passed: dict[int, bytes] = {}

    def __missing__(self, code: int) -> Abbreviation:
        while code not in self._passed:
            window, position = self._section.read(self._next, _WINDOW), 0
            while code not in self._passed and (found := _DECLARATION.match(window, position)):
                number = found[1]
                self._passed[number[0] if len(number) == 1 else ByteReader(number).uleb()] = found[2]
                position = found.end()
            if not position:
                raise TargetError(
                    f"an abbreviation is missing at offset {self._next:#x} of {self._section.name}"
                )
            self._next += position
        self[code] = _decode(self._passed[code], self._sizes)
        return self[code]


@lru_cache(maxsize=4096)
def _decode(declaration: bytes, form_sizes: FormSizes) -> Abbreviation:
    """The units of one file mostly declare the same ones."""
    reader = ByteReader(declaration)
    tag, has_children = _TAGS.get(reader.uleb(), "?"), bool(reader.u8())
    attributes = []
    sizes = [0]
    while not reader.at_end:
        name, number = _ATTRIBUTES.get(reader.uleb(), "?"), reader.uleb()
        form = DW_FORM_raw2name.get(number) or str(number)
        attributes.append((name, form, reader.sleb() if form == "DW_FORM_implicit_const" else 0))
        size = form_sizes[form]
        if size >= 0 and sizes[-1] >= 0:
            sizes[-1] += size
        else:
            sizes.append(size)
    head, tail = [], []
    is_in_head = True
    for attribute in attributes:
        size = form_sizes[attribute[1]]
        if is_in_head and size in _STRUCT_CODES:
            head.append(attribute)
        else:
            tail.append(attribute)
            is_in_head = is_in_head and size == 0
    return Abbreviation(
        tag,
        has_children,
        Struct("<" + "".join(_STRUCT_CODES[form_sizes[form]] for _, form, _ in head)),
        [name for name, _, _ in head],
        [form for _, form, _ in head],
        tail,
        sizes,
        ends_in_sibling=attributes[-1:] == [("DW_AT_sibling", "DW_FORM_ref4", 0)],
        has_code=any(name in ("DW_AT_high_pc", "DW_AT_ranges") for name, _, _ in attributes),
    )
