"""Compares the lines that mixbt gives Ark's calls and property loads with an application's own sources.

usage: python -m benchmarks.ark_lines [--misses] PROJECT...

A project is a folder with `entry.hap`, the sources that it was built from, and a release build's source map.
"""

import argparse
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mixbt.formats.ark.bytecode import call_offsets, instructions, name_index
from mixbt.formats.ark.source_map import SourceMap
from mixbt.process.target import Target
from mixbt.runtimes.ark.code.scripts import JsMethod, Script
from mixbt.runtimes.ark.code.sources import Sources
from tests.support.ark_files import PACKAGE_BASE, Package

# runtime_core: isa/isa.yaml. Each of the first three sets ends with the index of a name.
PROPERTY_LOADS = (0x42, 0x90)
GLOBAL_LOADS = (0x3F, 0x8C, 0x41)
CHECK_OF_A_VARIABLE = b"\xfe\x09"
LOAD, STORE, NEW = 0x60, 0x61, 0x08
WORD = re.compile(r"[\w$]+")
ASTRAY_ALLOWED = 0.02
"""A source has been edited if more of its map's segments than this start inside a word, or nowhere."""


class Use(NamedTuple):
    kind: str
    offset: int
    name: str | None


def uses(method: JsMethod) -> Iterator[Use]:
    """Each property load and call, with the name that it loads or calls, as far as the bytecode has one."""
    abc = method.script.abc
    calls = set(call_offsets(method.bytecode))
    registers: dict[int, str | None] = {}
    name = None
    for offset, code in instructions(method.bytecode):
        if code[0] in (*PROPERTY_LOADS, *GLOBAL_LOADS) or code.startswith(CHECK_OF_A_VARIABLE):
            name = abc.operand_name(method.item, name_index(code, 0))
            if code[0] in PROPERTY_LOADS:
                yield Use("load", offset, name)
        elif code[0] == STORE:
            registers[code[1]] = name
        elif code[0] == LOAD:
            name = registers.get(code[1])
        elif offset in calls:
            yield Use("call", offset, registers.get(code[-1]) if code[0] == NEW else name)
            name = None
        else:
            name = None


def methods(project: Path) -> Iterator[JsMethod]:
    image = zipfile.ZipFile(project / "entry.hap").read("ets/modules.abc")
    target = Target(Package(project / "entry.hap", image))
    script = Script(target, Sources(target), PACKAGE_BASE)
    return (script.method(offset) for _, offset in script.abc._code_offsets())


class Source:
    """A source file, with the map that leads to it."""

    def __init__(self, path: Path, source_map: SourceMap) -> None:
        text = path.read_text("utf-8-sig") if path.exists() else ""
        # Columns count UTF-16 units.
        self._lines = re.sub("[\U00010000-\U0010ffff]", "  ", text).split("\n")
        self._map = source_map
        segments = source_map._segments
        astray = sum(not self._is_boundary(line, column) for *_, line, column in segments)
        self.is_edited = not text or astray > len(segments) * ASTRAY_ALLOWED

    def has(self, name: str, line: int | None) -> bool:
        return line is not None and name in WORD.findall("".join(self._lines[line - 1 : line]))

    def has_token(self, name: str, generated_line: int) -> bool:
        """Whether the map leads from anywhere in a generated line to this name in the source."""
        words = (
            WORD.match(self._lines[line], column)
            for *_, line, column in self._map._segments_of(generated_line)
        )
        return any(word and word[0] == name for word in words)

    def _is_boundary(self, line: int, column: int) -> bool:
        if line >= len(self._lines) or column > len(self._lines[line]):
            return False
        around = self._lines[line][max(column - 1, 0) : column + 1]
        return column == 0 or len(around) < 2 or not WORD.fullmatch(around)


def verdict(method: JsMethod, use: Use, source: Source) -> str:
    generated_line = method.debug_info.line(use.offset)
    line = method.site("interpreted", use.offset).line
    if source.is_edited:
        return "source edited or absent"
    if use.name is None:
        return "no name to check"
    if source.has(use.name, line):
        return "right"
    if generated_line and source.has_token(use.name, generated_line):
        return "WRONG" if line else "WITHHELD"
    return "not recorded, with its statement's line" if line else "not recorded, with no line"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", nargs="+", type=Path, metavar="PROJECT")
    parser.add_argument("--misses", action="store_true", help="list each wrong or withheld line")
    options = parser.parse_args()
    for project in options.projects:
        counts: Counter[tuple[str, str]] = Counter()
        sources: dict[str, Source] = {}
        for method in methods(project):
            file = method.script.abc.source_file(method.item, method.debug_info)
            origin = file and method.script.origin(file, method.item)
            if not origin:
                counts["no map", "method"] += 1
                continue
            if file not in sources:
                sources[file] = Source(project / origin.only_source, origin.source_maps[0])
            for use in uses(method):
                found = verdict(method, use, sources[file])
                counts[found, use.kind] += 1
                if options.misses and found.isupper():
                    print(found, use, file, method.site("interpreted", use.offset).line)
        print(project.name)
        for (found, kind), count in sorted(counts.items()):
            print(f"  {count:6} {kind}s: {found}")


if __name__ == "__main__":
    main()
